"""Records toy run folders of format version 3 and their ONNX exports, of version 2, each with its predictions.

Run it with the Python of release 7377af7, and name a new folder: `python record_version_3.py version_3`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from record import CUES, FILLERS, core_tf, record_predictions, write_encoder, write_inputs

TOY = "--encoder=toy-bert --max_length=24 --learning_rate=3e-3 --precision=float32"
HELD_OUT = "--train=rows.jsonl --val=val.jsonl"
STUDENT = "--teacher=tree --train=rows.jsonl --made_up_texts=200 --precision=float32 --max_steps=30"
COMMANDS = {
    "shortlist": f"--recipe=tiny {TOY} {HELD_OUT} --many_labels=2 --max_steps=30",
    "tree": f"--recipe=tiny {TOY} {HELD_OUT} --labels=labels.json --max_steps=60",
    "student": f"--recipe=fastest {STUDENT} --student_width=4",
    "layers_student": f"--recipe=fast {STUDENT} --student_layers=1",
    "few_rows": f"--recipe=english {TOY} --train=rows.jsonl --folds=2 --max_steps=24",
    "interrupted": f"--recipe=tiny {TOY} {HELD_OUT} --batch_size=8 --epochs=6 --average_weights --deterministic",
    "interrupted_few_rows": f"--recipe=english {TOY} --train=rows.jsonl --folds=2 --deterministic",
}
EXPORTED = {"shortlist": (), "tree": (), "student": ("--int8",), "layers_student": ()}
LABELS = {
    "money": "refund now",
    "billing": {"parent": "money"},
    "urgent": {"group": "priority"},
    "routine": {"group": "priority"},
}
# Stops as SIGTERM does, but at a known step of the fit that is kept.
STOPPED_AT_STEP_30 = """
from core_tf.cli.process import configure_process; configure_process()
import os, signal
from core_tf.cli.main import main
from core_tf.training.fit.loop import Loop
due = Loop._checkpoint_is_due
Loop._checkpoint_is_due = lambda self: os.kill(os.getpid(), signal.SIGTERM) if self.progress.step == 30 else due(self)
main()
"""
PICKLED = """
import json, pickle, shutil
from core_tf import CoreClassifier, Tagger
rows, texts = ([json.loads(line) for line in open(name)] for name in ("rows.jsonl", "texts.jsonl"))
model = CoreClassifier(recipe="tiny", encoder="toy-bert", max_length=24, max_steps=30, learning_rate=3e-3)
model.fit([row["text"] for row in rows], [row["labels"] for row in rows]).tune(objective="macro_f1")
shutil.rmtree(model._predictor.run.tensorboard)
for name, each in (("estimator", model), ("tagger", Tagger("tree.onnx"))):
    with open(f"{name}.pickle", "wb") as file:
        pickle.dump(each, file)
    with open(f"{name}.predictions.jsonl", "w") as file:
        for answer in each.tag([row["text"] for row in texts]):
            print(json.dumps(answer), file=file)
"""


def write_rows(name, count, random):
    with open(name, "w") as file:
        for _ in range(count):
            labels = [label for label, share in zip(CUES, (0.6, 0.4, 0.3)) if random.random() < share]
            words = [*(CUES[label] for label in labels), *random.choice(FILLERS, 4)]
            labels.append("urgent" if "now" in words else "routine")
            print(json.dumps({"text": " ".join(random.permutation(words)), "labels": labels}), file=file)


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    random = np.random.default_rng(0)
    write_inputs(random)
    write_rows("rows.jsonl", 80, random)
    write_rows("val.jsonl", 70, random)
    write_encoder(Path("toy-bert"), random)
    Path("labels.json").write_text(json.dumps(LABELS))
    commands = {name: ["train", *flags.split()] for name, flags in COMMANDS.items()}
    Path("commands.json").write_text(json.dumps({name: " ".join(words) for name, words in commands.items()}, indent=2))
    for name, command in commands.items():
        if name.startswith("interrupted"):
            subprocess.run([sys.executable, "-c", STOPPED_AT_STEP_30, *command, f"--run_dir={name}"])
            core_tf(*command, f"--run_dir={shutil.copytree(name, 'resumed')}")
            record_predictions("resumed", f"{name}.resumed")
            shutil.rmtree("resumed")
            continue
        core_tf(*command, f"--run_dir={name}", "--nokeep_checkpoint")
        if name == "tree":
            core_tf("tune", f"--run_dir={name}", "--sure_accuracy=0.8")
        record_predictions(name, name)
    for name, flags in EXPORTED.items():
        core_tf("export", f"--run_dir={name}", f"--export_dir={name}.onnx", "--to=onnx", *flags)
        answers = core_tf("predict", f"--model_dir={name}.onnx", "--data=texts.jsonl")
        Path(f"{name}.onnx.predictions.jsonl").write_text(answers)
    subprocess.run([sys.executable, "-c", PICKLED], check=True)
    for events in list(Path().glob("*/tensorboard")):  # Their names hold the machine's.
        shutil.rmtree(events)
    for lock in Path().glob("*/.lock"):
        lock.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
