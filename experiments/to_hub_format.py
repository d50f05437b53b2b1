"""Saves a Hugging Face BERT as a TF-Hub SavedModel, for machines that cannot reach the Hub."""

from __future__ import annotations

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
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

    from core_tf.encoders import download, hugging_face
    from core_tf.encoders.encoder import load_weights
    from core_tf.nn.backend import keras

    folder = download.hugging_face_folder(name)
    config, vocabulary = hugging_face.read_config(folder), hugging_face.read_vocabulary(folder)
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
        vocabulary.write(Path(scratch) / "vocab.txt")
        export_tfhub_lib.export_model(
            str(partial),
            encoder_config=garden_config,
            model_checkpoint_path=tf.train.Checkpoint(encoder=encoder).save(f"{scratch}/weights"),
            with_mlm=False,
            vocab_file=f"{scratch}/vocab.txt",
            do_lower_case=vocabulary.lower_case,
        )


if __name__ == "__main__":
    run_script(sys.modules[__name__])
