"""Simulations of a person who labels what `core-tf review` chooses. docs/review.md has the results."""
