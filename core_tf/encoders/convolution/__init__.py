"""The fastest students' encoder."""
