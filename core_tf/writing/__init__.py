"""Writes answers as JSON Lines, CSV or a workbook."""
