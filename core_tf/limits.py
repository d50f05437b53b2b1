"""The largest input that is accepted. docs/reference/runs.md states these."""

TEXT_CHARACTERS = 10_000_000
LINE_CHARACTERS = 64_000_000  # Room for the longest text when JSON escapes every character of it.
JSON_DOCUMENT_CHARACTERS = 500_000_000
JSON_DEPTH = 100
LABELS = 100_000
LABELS_ALL_SCORED = 10_000  # With more, a model needs a shortlist, and an answer has the scores of that alone.
UNJUDGED_PAIRS = 50_000_000  # Of a row and a label.
SHEET_CELLS = 50_000_000
UNPACKED_BYTES = 4_000_000_000
UNPACKED_RATIO = 200  # Text packs about 4 to 1, and a table of zeros and ones 50 to 1.
UNPACKED_FREELY = 256_000_000  # Below this size the ratio does not matter.
TOKENIZED_BYTES = 200_000  # Of each text; the rest is never read, so one huge text costs little.
WINDOWS = 64
SVM_WEIGHTS = 1_000_000_000
WORDS_IN_A_SEQUENCE = 10_000  # `--max_length` of the models without BERT.
