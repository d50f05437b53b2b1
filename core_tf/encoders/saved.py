"""What an encoder keeps in a run folder. `Encoder.describe` gives its entry in the manifest."""

VOCABULARY_FILE = "vocab.txt"  # Of a WordPiece tokenizer.
TOKENIZER_FILE = "tokenizer.json"  # Of a unigram model or a BPE.
HUB_FOLDER = "encoder"  # A copy of the SavedModel, if the encoder runs a Hub graph.
ENCODER_FILES = (VOCABULARY_FILE, TOKENIZER_FILE, HUB_FOLDER)
