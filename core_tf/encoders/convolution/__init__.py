"""The students' encoder."""
