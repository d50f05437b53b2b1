"""The flags that choose and shape an encoder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.options import Options, option


@dataclass(frozen=True)
class EncoderOptions(Options):
    """Encoder"""

    encoder: str = option(
        "google-bert/bert-base-uncased",
        "A TF-Hub BERT, by handle or folder; or a Hugging Face BERT, DistilBERT, MPNet, RoBERTa, XLM-R or ModernBERT.",
    )
    text_prefix: str | None = option(
        None, "Put this before every text, as 'query: ' for E5; else the prompt that the encoder's repository names."
    )
    tuned_encoder: bool = option(
        False, "Load a Hub BERT's weights into the faster encoder, even if no other flag needs that."
    )
    freeze_word_table: bool = option(
        False, "Do not train the encoder's word vectors. With a large vocabulary, that saves time, memory and disk."
    )
    encoder_dropout: float | None = option(
        None, "Dropout on the encoder's states, if not the encoder's own.", at_least=0, below=1
    )
    attention_dropout: float | None = option(
        None, "Dropout on the encoder's attention, if not the encoder's own.", at_least=0, below=1
    )
    word_vectors: Path | None = option(None, "Word-level networks: a GloVe or word2vec text file to start from.")
    embedding_size: int = option(300, "Word-level networks: the vectors' width, without --word_vectors.", at_least=1)
    vocabulary_size: int = option(50_000, "Models without BERT: keep this many most frequent words.", at_least=1)
