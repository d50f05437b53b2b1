"""Records toy run folders and their predictions with a released core-tf, which later releases must match.

Run it with the release's own Python, and name a new folder: `python record.py version_1`. The encoder has random
weights of a toy shape, and the rows are generated, so the folders hold nothing of value but their format.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

CUES = {"billing": "refund", "login": "password", "delivery": "parcel"}
FILLERS = ["my", "the", "please", "now", "late", "again", "help", "app"]
TEXTS = [
    "Refund my parcel, please!",
    "",
    "password",
    "the app again",
    "help now " * 20 + "refund",
    "Naïve 世界 parcels",
]
BERT = "--encoder=toy-bert --max_length=24 --batch_size=16 --learning_rate=3e-3 --head_rate_factor=5 --max_steps=120"
WORDS = "--embedding_size=8 --hidden_size=4 --recurrent_layers=1 --learning_rate=0.03 --dropout=0.1 --max_steps=80"
COMMANDS = {
    "core": f"--model=core {BERT} --validation_steps=60",
    "bert_peak": f"--model=bert_peak {BERT} --max_steps=20 --validation_steps=10 --blend_words --fit_threshold",
    "bert_labseq": f"--model=bert_labseq --hidden_size=4 {BERT} --validation_steps=60",
    "sgm": f"--model=sgm {WORDS} --validation_steps=40",
    "br": "--model=br",
    "interrupted": f"--model=core {BERT} --validation_steps=20 --average_weights --fit_threshold --deterministic",
}
# Stops as SIGTERM does, but at a known step.
STOPPED_AT_STEP_30 = """
from core_tf.runtime import prepare_tensorflow; prepare_tensorflow()
import os, signal
from core_tf.cli.main import main
from core_tf.training.monitor import Monitor
Monitor.step_done = lambda self, step, *rest: step == 30 and os.kill(os.getpid(), signal.SIGTERM)
main()
"""
FITTED_ON_A_MATRIX = f"""
import json, pandas
from core_tf import CoreClassifier
rows = [json.loads(line) for line in open("rows.jsonl")]
marks = pandas.DataFrame([{{name: name in row["labels"] for name in {[*CUES, "never"]}}} for row in rows])
model = CoreClassifier(model="cc").fit([row["text"] for row in rows], marks)
model.save("estimator")
"""


def write_inputs(random):
    with open("rows.jsonl", "w") as file:
        for _ in range(80):
            labels = [label for label, share in zip(CUES, (0.6, 0.4, 0.3)) if random.random() < share]
            words = [*(CUES[label] for label in labels), *random.choice(FILLERS, 3)]
            print(json.dumps({"text": " ".join(random.permutation(words)), "labels": labels}), file=file)
    Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))


def write_encoder(folder, random, hidden=8):
    tokens = ["[PAD]", *(f"[unused{n}]" for n in range(4)), "[UNK]", "[CLS]", "[SEP]", *CUES.values(), *FILLERS, "##s"]
    tables = {"word": len(tokens), "position": 24, "token_type": 2}
    weights = {f"embeddings.{name}_embeddings.weight": random.normal(size=(n, hidden)) for name, n in tables.items()}
    block = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
    block += ["intermediate.dense", "output.dense"]
    for name in ["pooler.dense", *(f"encoder.layer.0.{part}" for part in block)]:
        weights |= {f"{name}.weight": random.normal(0, 0.2, (hidden, hidden)), f"{name}.bias": np.zeros(hidden)}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights |= {f"{name}.LayerNorm.weight": np.ones(hidden), f"{name}.LayerNorm.bias": np.zeros(hidden)}
    config = {"vocab_size": len(tokens), "hidden_size": hidden, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"intermediate_size": hidden, "max_position_embeddings": 24, "type_vocab_size": 2, "hidden_act": "gelu"}
    config |= {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    folder.mkdir()
    save_file({name: value.astype(np.float32) for name, value in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")


def core_tf(*arguments):
    command = [sys.executable, "-m", "core_tf", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def record_predictions(run, name):
    Path(f"{name}.predictions.jsonl").write_text(core_tf("predict", f"--run_dir={run}", "--data=texts.jsonl"))


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    random = np.random.default_rng(0)
    write_inputs(random)
    write_encoder(Path("toy-bert"), random)
    commands = {name: ["train", "--train=rows.jsonl", *flags.split()] for name, flags in COMMANDS.items()}
    Path("commands.json").write_text(json.dumps({name: " ".join(words) for name, words in commands.items()}, indent=2))
    for name, command in commands.items():
        if name == "interrupted":
            subprocess.run([sys.executable, "-c", STOPPED_AT_STEP_30, *command, f"--run_dir={name}"])
            core_tf(*command, f"--run_dir={shutil.copytree(name, 'resumed')}")
            record_predictions("resumed", "resumed")
            shutil.rmtree("resumed")
        else:
            core_tf(*command, f"--run_dir={name}")
        if name == "bert_peak":
            core_tf("tune", f"--run_dir={name}", "--data=rows.jsonl", "--target_precision=0.8", "--min_labels=1")
        record_predictions(name, name)
    subprocess.run([sys.executable, "-c", FITTED_ON_A_MATRIX], check=True)
    record_predictions("estimator", "estimator")
    for events in list(Path().glob("*/tensorboard")):  # Their names hold the machine's.
        shutil.rmtree(events)
    for lock in Path().glob("*/.lock"):
        lock.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
