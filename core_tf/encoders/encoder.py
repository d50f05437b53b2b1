"""The one interface through which the rest of the package knows an encoder."""

from __future__ import annotations

import dataclasses
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders import saved, weights
from core_tf.encoders.architectures import EncoderConfig
from core_tf.encoders.tokenizers.coverage import Coverage
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.errors import UserError
from core_tf.files import remove, written_whole
from core_tf.nn.backend import keras

INPUT_NAMES = ("input_word_ids", "input_mask", "input_type_ids")
_SAMPLED_ROWS = 2000


@dataclass
class Encoder:
    """A network with its own tokenizer.

    `layer` has TF-Hub BERT's interface. It takes `INPUT_NAMES`, each `[batch, length]`, and gives `sequence_output`,
    `[batch, length, hidden]`, and `pooled_output`, `[batch, hidden]`. One without a second segment reads all as one.
    """

    layer: keras.layers.Layer
    tokenizer: Tokenizer
    config: EncoderConfig
    hub_folder: Path | None = None  # Set when `layer` runs a Hub SavedModel's own graph.
    has_pooler: bool = True
    model_type: str = "bert"  # Names its `Architecture`.
    prompt: str = ""  # What its makers put before a text.
    revision: str | None = None  # The commit on huggingface.co, if it was downloaded from there.
    label_ids: list[int] = field(default_factory=list, init=False)  # See `reserve_label_tokens`.

    @property
    def vocabulary(self) -> Vocabulary:
        return self.tokenizer.vocabulary

    @cached_property
    def coverage(self) -> Coverage:
        """Tells of texts that the vocabulary does not cover."""
        return Coverage(self.tokenizer, whole_words=not self.config.num_layers)

    @property
    def max_positions(self) -> int:
        """The longest sequence that it reads, special tokens included."""
        return self.config.max_positions

    @property
    def weights(self) -> dict[str, tf.Variable]:
        """The weights that training changes, by name."""
        return weights.named_weights(self.layer)

    @property
    def frozen_weights(self) -> dict[str, tf.Variable]:
        """The weights that training leaves alone, by name. A run stores them once, and in no checkpoint."""
        return {weights.WORD_TABLE: self.word_table} if self.has_frozen_table else {}

    @property
    def all_weights(self) -> dict[str, tf.Variable]:
        return {**self.weights, **self.frozen_weights}

    def weight_values(self) -> dict[str, np.ndarray]:
        """Gives the values of all the weights, frozen ones too, by name."""
        return {name: weight.numpy() for name, weight in self.all_weights.items()}

    @property
    def word_table(self) -> tf.Variable:
        """The vector of each token, `[vocabulary, hidden]`."""
        return self.layer.get_embedding_table() if self.has_frozen_table else self.weights[weights.WORD_TABLE]

    @property
    def has_frozen_table(self) -> bool:
        return weights.WORD_TABLE not in self.weights

    def depth(self, weight_name: str) -> int:
        """How many times layer-wise decay lowers that weight's rate."""
        return weights.depth(weight_name, self.config.num_layers)

    def is_decayed(self, weight_name: str) -> bool:
        """Whether weight decay applies: not to biases, nor to a layer norm's weights."""
        return not weight_name.endswith(("bias", "gamma", "beta"))

    def reserve_label_tokens(self, count: int) -> list[int]:
        """Gives ids to `count` label tokens: the vocabulary's unused tokens, then rows added after the table's last.

        A frozen table lends none of its own, since a label's token must learn. Call this once, where the layer was
        built and before its weights are listed.
        """
        unused = [] if self.has_frozen_table else self.vocabulary.unused_ids()[:count]
        missing = count - len(unused)
        if missing and self.hub_folder:
            raise UserError(
                f"The data has {count} labels, but the Hub graph has only {len(unused)} unused tokens to stand for "
                "them. Add --tuned_encoder, which takes only its weights and can add tokens."
            )
        if missing:
            self.layer.add_rows(self.random_rows(missing))
        self.label_ids = [*unused, *range(self.config.vocab_size, self.config.vocab_size + missing)]
        return self.label_ids

    def random_rows(self, count: int) -> np.ndarray:
        """Draws vectors for new tokens, `[count, hidden]`, with the mean and the spread of the table's own."""
        size = self.config.vocab_size
        sample = tf.gather(self.word_table, tf.range(0, size, size // _SAMPLED_ROWS + 1)).numpy()
        return sample.mean(axis=0) + sample.std(axis=0) * tf.random.normal([count, sample.shape[1]]).numpy()

    def describe(self) -> dict[str, Any]:
        """What `load_saved_encoder` needs beside the files that `save` writes, ready for JSON."""
        return {
            "config": dataclasses.asdict(self.config),
            "tokenizer": self.tokenizer.description,
            "hub_graph": self.hub_folder is not None,
            "has_pooler": self.has_pooler,
            "model_type": self.model_type,
            "prompt": self.prompt,
            "revision": self.revision,
        }

    def save(self, folder: Path) -> None:
        """Writes the tokenizer, and a Hub graph, so that the folder needs no download later."""
        self.tokenizer.save(folder)
        if self.hub_folder:
            remove(folder / saved.HUB_FOLDER)
            with written_whole(folder / saved.HUB_FOLDER) as partial:
                shutil.copytree(self.hub_folder, partial, copy_function=shutil.copyfile)


def symbolic_inputs() -> dict[str, tf.Tensor]:
    """Keras placeholders for an encoder's inputs."""
    return {name: keras.Input([None], dtype=tf.int32, name=name) for name in INPUT_NAMES}
