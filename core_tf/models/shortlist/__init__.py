"""The model for hundreds to tens of thousands of labels."""
