"""Saves a Hugging Face BERT as a TF-Hub SavedModel, for machines that cannot reach the Hub."""

from __future__ import annotations

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.encoders.bert.architecture import BertConfig
from core_tf.errors import UserError
from core_tf.files import written_whole
from core_tf.options import REQUIRED, Options, option


@dataclass(frozen=True)
class ConvertFlags(Options):
    """Models"""

    encoder: str = option(REQUIRED, "A Hugging Face name or folder.")
    output: Path = option(REQUIRED, "The new folder.")


OPTIONS = (ConvertFlags,)


def run(values: Values) -> None:
    convert(values["encoder"], values["output"])
    print(values["output"])


def convert(name: str, output: Path) -> None:
    """Builds Model Garden's stock encoder, and exports it with the tool that made the Hub's own BERTs."""
    import tensorflow as tf
    from official.nlp.configs import encoders
    from official.nlp.tools import export_tfhub_lib

    from core_tf.encoders.sources import download, hugging_face
    from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
    from core_tf.encoders.tokenizers.vocabulary import SpecialTokens
    from core_tf.encoders.weights import load_weights
    from core_tf.nn.backend import keras

    folder = download.hugging_face_folder(name)
    config, tokenizer = hugging_face.read_config(folder), read_tokenizer(folder)
    rules = tokenizer.description.get("rules")  # Only WordPiece has them.
    # The format records nothing of a tokenizer but its vocabulary and `do_lower_case`.
    if not (
        rules
        and isinstance(config, BertConfig)
        and tokenizer.vocabulary.special == SpecialTokens()
        and rules["strip_accents"] == rules["lower_case"]
        and rules["split_chinese"]
        and (config.type_vocab_size, config.layer_norm_epsilon) == (2, 1e-12)
    ):
        raise UserError(f"{name} is not a standard BERT, which the Hub's format needs. Train on it as it is.")
    garden_config = encoders.EncoderConfig(
        bert=encoders.BertEncoderConfig(
            vocab_size=config.vocab_size,
            hidden_size=config.hidden_size,
            num_layers=config.num_layers,
            num_attention_heads=config.num_heads,
            intermediate_size=config.intermediate_size,
            max_position_embeddings=config.max_positions,
            type_vocab_size=config.type_vocab_size,
            # Model Garden's own name for the approximate form is "gelu".
            hidden_activation="gelu" if config.approximate_gelu else "exact_gelu",
        )
    )
    keras.utils.get_custom_objects()["exact_gelu"] = keras.activations.gelu
    encoder = encoders.build_encoder(garden_config)
    load_weights(encoder, hugging_face.Weights(folder), name)
    with tempfile.TemporaryDirectory() as scratch, written_whole(output) as partial:
        tokenizer.save(Path(scratch))
        export_tfhub_lib.export_model(
            str(partial),
            encoder_config=garden_config,
            model_checkpoint_path=tf.train.Checkpoint(encoder=encoder).save(f"{scratch}/weights"),
            with_mlm=False,
            vocab_file=f"{scratch}/vocab.txt",
            do_lower_case=rules["lower_case"],
        )


if __name__ == "__main__":
    run_script(sys.modules[__name__])
