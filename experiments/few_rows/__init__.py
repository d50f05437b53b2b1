"""The recipe on a few tagged rows, beside SetFit."""
