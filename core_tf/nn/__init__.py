"""Blocks, dropout, fused ops and the LSTM. They know nothing of labels or files."""
