import gc
import os
import shutil
import signal

import pytest

from core_tf.answers.decision import Decision
from core_tf.cli.process import configure_process
from tests.support import ROOT, SMALL, TICKETS, TINY, cli, publish_rule, write_toy_bert


def pytest_configure():
    configure_process()
    for number in (signal.SIGHUP, signal.SIGINT):
        # Under `nohup` or `&` they are ignored, and so they would be in the commands that tests send them to.
        # A handler is not inherited.
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The tolerances, and the counts of replicas, are the CPU's.
    import tensorflow as tf

    gc.freeze()  # Tracing makes so many objects that collections come often, and each would walk all of TensorFlow.
    gc.set_threshold(50_000)
    # Devices are fixed at the first op, and some tests ask for two replicas later.
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)


@pytest.fixture(scope="session")
def tiny_folder():
    from core_tf.encoders.sources.download import hugging_face_folder

    return hugging_face_folder(TINY)


@pytest.fixture(scope="session")
def vocabulary(tiny_folder):
    from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer

    return read_tokenizer(tiny_folder).vocabulary


@pytest.fixture(scope="session")
def toy_bert(tiny_folder, tmp_path_factory):
    """The folder of a pretrained encoder with one layer and 2 MB of weights."""
    return write_toy_bert(tmp_path_factory.mktemp("toy-bert"), tiny_folder)


@pytest.fixture(scope="session")
def toy(toy_bert):
    """The flags of `SMALL`, with that encoder."""
    return (*SMALL, f"--encoder={toy_bert}")


@pytest.fixture(scope="session")
def hub_folder(tmp_path_factory):
    """A real Hub-format SavedModel, made from BERT-tiny's weights."""
    from experiments.to_hub_format import convert

    folder = tmp_path_factory.mktemp("hub") / "bert"
    convert(TINY, folder)
    return folder


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    """CORE on BERT-tiny, trained on the bundled tickets: the command, its result, and the run folder."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    command = ("train", f"--train={TICKETS}", *SMALL, "--epochs=12", "--validation_steps=33")
    result = cli(*command, f"--run_dir={folder}")
    assert result.code == 0, result.err
    return command, result, folder


@pytest.fixture(scope="session")
def run_dir(training):
    return training[2]


@pytest.fixture
def run_copy(run_dir, tmp_path):
    """For tests that change the run."""
    return shutil.copytree(run_dir, tmp_path / "copy")


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The real data sets are not part of the repository.")
    return folder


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
