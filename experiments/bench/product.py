"""The benchmark's side for core-tf: the classes that the verbs use, at their defaults, on one device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.data.labels.targets import Targets
from core_tf.encoders.loading import load_pretrained
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.network import Network
from core_tf.models.options import ModelOptions
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.resolve.schedule import Schedule
from experiments.bench.contender import LABELS, RATE, WINDOW, Batches, Contender, Model, head_weights, targets

_STEPS_OF_A_RUN = 3000


class Product(Contender):
    def __init__(self, encoder: str, model: Model, precision: str) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(False)  # As in PyTorch.
        self.model = model
        options = ModelOptions(
            model=model.head,
            encoder=encoder,
            max_length=model.max_length,
            attention_dropout=model.attention_dropout,
            window=WINDOW,
        )
        self.compute = Compute(ComputeOptions(precision=precision), one_device=True)
        with self.compute.building():
            self.network = Network(load_pretrained(options), [str(label) for label in range(LABELS)], options)
        convolution, classifier = head_weights(self.network.encoder.config.hidden_size)
        if model.head == "core":
            self.network.weights["head/convolution/kernel"].assign(convolution)
        self.network.weights["head/classifier/kernel"].assign(classifier)
        self.scorer = NetworkScorer(self.network, self.compute)

    def own_commands(self) -> dict[str, Callable[..., Any]]:
        return {"bfloat16": lambda: Compute(ComputeOptions(precision="auto"), one_device=True).precision == "bfloat16"}

    def scores(self, batches: Batches) -> np.ndarray:
        tokenizer, keep = self.network.tokenizer, self.network.sequence.max_text_tokens
        return np.concatenate([self.scorer.scores(tokenizer.encode(batch, keep)[0])[0] for batch in batches])

    def trainer(self, batches: Batches) -> Callable[[], None]:
        ids = [row[: self.model.crop] for row in map(np.array, self.token_ids(sum(batches, [])))]
        rows = Tokenized(ids, Targets.from_array(targets(len(ids))))
        options = TrainingOptions(batch_size=len(batches[0]), epochs=1, learning_rate=RATE)
        schedule = Schedule(list(map(len, ids)), options)
        # It plans for a long run, so a GPU compiles the step, as it does for users.
        trainer = Trainer(self.network, options, self.compute, schedule, fits=_STEPS_OF_A_RUN // len(batches))

        def run() -> None:
            for _ in trainer.steps(rows, schedule, Progress(), Monitor()):
                pass

        return run

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        return [row.tolist() for row in self.network.tokenizer.encode(texts, self.network.sequence.max_text_tokens)[0]]

    def states(self, texts: list[str]) -> np.ndarray:
        ids = tf.ragged.constant(self.token_ids(texts), tf.int32)
        sequence = self.network.sequence
        inputs = sequence.encoder_inputs(sequence.join(ids.to_tensor(), tf.cast(ids.row_lengths(), tf.int32)))
        states = tf.function(self.network.encoder.layer, autograph=False)(inputs)["sequence_output"]
        return tf.cast(states, tf.float32).numpy()[inputs["input_mask"].numpy() == 1]

    def multiplier(self, size: int) -> Callable[[], None]:
        matrix = tf.random.normal([size, size])
        return lambda: tf.matmul(matrix, matrix)[0, 0].numpy()

    def gpu(self) -> tuple[str, int] | None:
        if not self.compute.gpus:
            return None
        return self.compute.describe(), tf.config.experimental.get_memory_info("GPU:0")["peak"]
