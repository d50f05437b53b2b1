import json

from core_tf.runs.folder import RunFolder
from tests.support import cli, write_jsonl

TEXT = "The COURIER lost my Pärcel \x1b[2J<b>"


def test_evaluate_uses_what_tune_stored(run_copy):
    result = cli("tune", f"--run_dir={run_copy}", "--per_label", "--objective=macro_f1", "--min_labels=1")
    assert "Fitted on the run's validation rows (20): micro-F1 " in result.err and "thresholds from" in result.err
    tuned, evaluated = result.json, cli("evaluate", f"--run_dir={run_copy}").json
    assert tuned["fitted_on"]["after"]["macro_f1"] >= tuned["fitted_on"]["before"]["macro_f1"]
    assert tuned["held_out_test"]["after"].items() <= evaluated.items()
    assert (evaluated["threshold"], evaluated["empty_predictions"]) == ("per label", 0)
    assert RunFolder(run_copy).published().decision.thresholds == tuple(tuned["thresholds"].values())


def test_tune_needs_known_labels(run_copy, tmp_path):
    data = write_jsonl(tmp_path / "d.jsonl", [{"text": "a", "labels": ["other"]}])
    assert cli("tune", f"--run_dir={run_copy}", f"--data={data}").refused_with("label that the model knows")


def test_explain_shows_the_users_spelling_and_no_escape(run_dir):
    out = cli("explain", f"--run_dir={run_dir}", f"--text={TEXT}").out
    evidence = next(line for line in out.splitlines() if line.startswith("  shipping"))
    assert "Pärcel +" in evidence and "(attention: " in out
    assert "\x1b" not in out


def test_explain_as_json_and_as_a_page(run_dir, tmp_path):
    row = json.loads(cli("explain", f"--run_dir={run_dir}", f"--text={TEXT}", "--json").out)
    assert row["words"][:5] == ["The", "COURIER", "lost", "my", "Pärcel"]
    shipping = row["labels"]["shipping"]
    assert abs(shipping["bias"] + sum(shipping["weights"]) - shipping["logit"]) < 1e-4
    assert cli("explain", f"--run_dir={run_dir}", f"--text={TEXT}", f"--output={tmp_path / 'why.html'}").code == 0
    page = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert ">Pärcel</span>" in page and "attention" in page and "<b>" not in page
