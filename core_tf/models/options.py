"""The flags that choose and shape a classifier."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.encoders.options import EncoderOptions
from core_tf.models import MODELS
from core_tf.options import option


@dataclass(frozen=True)
class ModelOptions(EncoderOptions):
    """Model"""

    model: str = option("core", "The classifier. Those without BERT have defaults of their own.", choices=tuple(MODELS))
    max_length: int = option(320, "Tokens in a sequence, label tokens included.", at_least=4)
    html: bool = option(True, "Read only the words of a text that is HTML, in training and in every way of answering.")
    label_words: bool = option(
        False, "Start each label from its name and description, and train on those too. --labels switches it on."
    )
    attention: str = option("conv1d", "CORE's form of Eq. 2 to 4.", choices=("conv1d", "shared", "conv2d"))
    window: int = option(10, "Width of the convolution in CORE and LEAM.", at_least=1)
    output_bias: str = option("log_odds", "How the output bias starts.", choices=("log_odds", "zero"))
    dropout: float = option(0.1, "Dropout on the pooled vector.", at_least=0, below=1)
    label_descriptions: Path | None = option(None, "LEAM and LSAN: a JSON object from label names to a few words.")
    filters: int = option(100, "CNN and CNN-RNN: filters of each width.", at_least=1)
    hidden_size: int = option(256, "Units of an LSTM, in each direction; SGM's decoder has twice as many.", at_least=1)
    recurrent_layers: int = option(2, "SGM and Seq2Set: layers of the encoder, and of the decoder.", at_least=1)
    global_embedding: bool = option(False, "SGM and Seq2Set: feed back a mix of the likely labels.")
    beam_size: int = option(5, "Label decoders: sequences that the search keeps.", at_least=1, at_most=1000)
    max_labels: int = option(20, "Label decoders: the most labels for one text.", at_least=1)
    negative_share: float = option(
        1.0, "BERT_onelab: train on this share of the false labels, drawn at each step.", above=0, at_most=1
    )
