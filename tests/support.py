"""Helpers that the tests share."""

import contextlib
import dataclasses
import functools
import http.server
import io
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from core_tf.cli import console, main
from tests.forking import Forked

ROOT = Path(__file__).parent.parent
TICKETS = ROOT / "data" / "tickets" / "tickets.csv"
RELEASED = ROOT / "tests" / "runs" / "released" / "version_1"
TINY = "google/bert_uncased_L-2_H-128_A-2"
NO_DROPOUT = ("--dropout=0", "--encoder_dropout=0", "--attention_dropout=0")
SMALL = (f"--encoder={TINY}", "--max_length=64", "--batch_size=16", "--learning_rate=1e-3", "--head_rate_factor=10")
TEXTS = ["I was charged twice, please refund me.", "", "naïve Straße a\x97b soft\xadhyphen 世界 😀", "Cannot log in"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.split("\n") if line]

    def refused_with(self, *phrases):
        errors = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert (self.code, len(errors)) == (1, 1), self.err
        assert "Traceback" not in self.err
        assert all(phrase in errors[0] for phrase in phrases), errors[0]
        return True


def cli(*arguments, script=None):
    """Runs a command in this process, which saves importing TensorFlow again."""
    arguments, out, err, code = list(map(str, arguments)), io.StringIO(), io.StringIO(), 0
    log, on_sigterm = logging.getLogger("core_tf"), signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            console.exit_cleanly(lambda: main.run_verb("", script, arguments) if script else main.run(arguments))
        except SystemExit as exit:
            code = exit.code
        finally:
            log.handlers, log.propagate = [], True
            log.setLevel(logging.NOTSET)
            signal.signal(signal.SIGTERM, on_sigterm)
    return Result(code, out.getvalue(), err.getvalue())


def start(*arguments, env=None, module="core_tf", **options):
    """Starts a new interpreter. One that imports TensorFlow is slow to start: prefer `cli`, and then `fork`."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, cwd=ROOT, env={**os.environ, **(env or {})}, **pipes, **options)


def fork(*arguments, env=None, module="core_tf", limits=None):
    """Starts a process that has TensorFlow imported already. `limits` maps `resource.RLIMIT_*` to a value."""
    return Forked(module, list(map(str, arguments)), ROOT, {**os.environ, **(env or {})}, limits or {})


def finish(process, input=None):
    try:
        out, err = process.communicate(input, timeout=300)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def start_workers(*arguments, env=None, **options):
    """Starts a command as each of two workers of one cluster on this machine. The first is the chief."""
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
    return [fork(*arguments, env={**(env or {}), "TF_CONFIG": json.dumps(config)}, **options) for config in configs]


def newest_checkpoint(run):
    return max((run / "checkpoints").glob("step-*"), default=None)


def saved_step(run):
    return int(path.stem[5:]) if (path := newest_checkpoint(run)) else 0


@contextlib.contextmanager
def no_batch_norm():
    """Checks the graphs that run in the block. oneDNN's batch norm corrupts the heap when two calls overlap."""
    from tensorflow.python.eager import context

    with context.collect_graphs(optimized=True) as graphs:
        yield
    nodes = [
        node
        for graph in graphs
        for part in (graph.node, *(f.node_def for f in graph.library.function))
        for node in part
    ]
    assert any("Gather" in node.op for node in nodes) and not any("BatchNorm" in node.op for node in nodes)


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, finish(process).err
        time.sleep(0.005)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_texts(path, texts):
    return write_jsonl(path, [{"text": text} for text in texts])


def publish_rule(run_dir, decision):
    from core_tf.runs.folder import RunFolder

    run = RunFolder(run_dir)
    model, weights = run.open_model()
    run.publish(dataclasses.replace(model, decision=decision), weights)


def score_matrix(rows):
    import numpy as np

    return np.array([list(row["scores"].values()) for row in rows])


def model_of(labels, structure=None, **changes):
    """A published model that no run holds, at a threshold of 0.5."""
    from core_tf.data.labels.label_set import LabelSet
    from core_tf.data.labels.structure import Structure
    from core_tf.data.reading.options import Schema
    from core_tf.runs.published import PublishedModel
    from core_tf.runs.validation import Validation

    label_set = LabelSet(dict.fromkeys(labels, 1), structure=structure or Structure())
    return dataclasses.replace(PublishedModel.validated(label_set, Validation(), Schema()), **changes)


def predictor_of(network, windows=1, compute=None):
    """A `Predictor` of a network that no run holds, at a threshold of 0.5."""
    from core_tf.answers.predictor import Predictor
    from core_tf.compute.devices import Compute
    from core_tf.compute.options import ComputeOptions
    from core_tf.inference.scorer import NetworkScorer

    model = model_of(network.labels)
    return Predictor(model, lambda: NetworkScorer(network, compute or Compute(ComputeOptions())), windows=windows)


def write_toy_bert(folder, tiny_folder):
    """Cuts BERT-tiny down to its first layer, its first 2,100 tokens and the tokens of the bundled tickets."""
    from safetensors.numpy import load_file, save_file
    from tokenizers import BertWordPieceTokenizer

    tokenizer = BertWordPieceTokenizer(str(tiny_folder / "vocab.txt"))
    kept = sorted({*range(2100), *tokenizer.encode(" ".join([TICKETS.read_text(encoding="utf-8"), *TEXTS])).ids})
    weights = {
        name: value[kept] if "word_embeddings" in name else value
        for name, value in load_file(tiny_folder / "model.safetensors").items()
        if ".layer.1." not in name and not name.startswith("cls.")
    }
    config = {**json.loads((tiny_folder / "config.json").read_text()), "num_hidden_layers": 1, "vocab_size": len(kept)}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("".join(tokenizer.id_to_token(index) + "\n" for index in kept), encoding="utf-8")
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def network(labels="abc", compute=None, **options):
    from core_tf.encoders.loading import load_pretrained
    from core_tf.encoders.word_level import new_word_encoder
    from core_tf.models import MODELS
    from core_tf.models.network import build_network
    from core_tf.models.options import ModelOptions

    options = ModelOptions(**{"encoder": TINY, "max_length": 32, **options})
    with compute.building() if compute else contextlib.nullcontext():
        is_bert = MODELS[options.model].family == "bert"
        encoder = (
            load_pretrained(options)
            if is_bert
            else new_word_encoder(TEXTS, [], options, MODELS[options.model].family != "svm")
        )
        return build_network(encoder, list(labels), options)


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(folder, handler=QuietFiles):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def random_words(size, labels):
    """A blend with random weights, for a vocabulary of that size."""
    import numpy as np

    from core_tf.models.words.blend import TfidfBlend

    shapes = {"idf": size, "kernel": (size, labels), "bias": labels, "network_factor": ()}
    random = np.random.default_rng(0)
    return TfidfBlend({f"words/{name}": random.uniform(0.5, 1.5, shape).astype("f4") for name, shape in shapes.items()})
