import shutil

import pytest

from core_tf.evaluation.decision import Decision
from tests.support import cli, publish_rule


@pytest.fixture(scope="session")
def tuned_run(run_dir, tmp_path_factory):
    """The shared run, with a threshold for each label, and at least one label for each text."""
    run = shutil.copytree(run_dir, tmp_path_factory.mktemp("tuned") / "run")
    publish_rule(run, Decision((0.9, 0.2, 0.5, 0.99, 0.1, 0.6, 0.3), min_labels=1))
    return run


@pytest.fixture(scope="session")
def onnx_export(tuned_run, tmp_path_factory):
    """A folder with version 1 in float32 and version 2 in int8, and what each export said."""
    folder = tmp_path_factory.mktemp("onnx") / "tickets"
    command = ("export", f"--run_dir={tuned_run}", f"--export_dir={folder}", "--to=onnx", "--windows=3")
    results = cli(*command), cli(*command, "--int8")
    assert [result.out.strip() for result in results] == [str(folder / "1"), str(folder / "2")], results
    return folder, results


@pytest.fixture(scope="session")
def model_dir(onnx_export):
    return onnx_export[0]
