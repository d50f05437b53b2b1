"""GPUs that TensorFlow cannot use, played by a stand-in nvidia-smi and by a CPU with a GPU's details."""

import os

import pytest
import tensorflow as tf

from core_tf.compute import failures
from core_tf.compute.devices import Compute
from core_tf.compute.failures import explaining_failures
from core_tf.compute.options import ComputeOptions
from core_tf.errors import UserError
from tests.support import TICKETS, cli

pytestmark = pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="Needs a machine with no GPU.")
# What each release's wheel says of itself.
KERNELS = {
    "2.15": ["sm_50", "sm_60", "sm_70", "sm_75", "compute_80"],
    "2.20": ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"],
}
CUDNN_ERROR = """Graph execution error:

Detected at node conv1d defined at (most recent call last):
  File "/opt/cuda-env/core_tf/models/heads/core.py", line 60, in call

2 root error(s) found.
  (0) UNIMPLEMENTED:  {0}
\t [[{{{{node conv1d}}}}]]
  (1) UNIMPLEMENTED:  {0}
\t [[{{{{node conv1d}}}}]]
0 successful operations.
0 derived errors ignored. [Op:__inference_step_9]"""


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def answering(answer):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return answering


def start_of_training(folder):
    """Standard error, up to the point where an encoder turns out to be missing."""
    return cli("train", f"--train={TICKETS}", f"--run_dir={folder / 'run'}", f"--encoder={folder}").err


def test_training_warns_of_a_gpu_that_tensorflow_does_not_see(nvidia_smi, tmp_path):
    nvidia_smi("Tesla P40, 470.82.01")
    messages = start_of_training(tmp_path)
    for phrase in ("SEES NONE", "Tesla P40, 470.82.01", "525.60.13", "-u LD_LIBRARY_PATH", "TF_CPP_MIN_LOG_LEVEL=0"):
        assert phrase in messages


@pytest.mark.parametrize(
    ("answer", "visible"),
    [("Tesla P40, 535.54.03", ""), ("Tesla P40, 535.54.03", "-1"), ("No devices were found", "0")],
)
def test_hidden_or_absent_gpus_draw_no_warning(nvidia_smi, monkeypatch, caplog, answer, visible):
    nvidia_smi(answer)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    failures.warn_of_unused_gpus()
    assert not caplog.text


def test_open_kernel_modules_are_named_when_they_hide_an_old_gpu(nvidia_smi, tmp_path, monkeypatch, caplog):
    nvidia_smi("No devices were found")
    monkeypatch.setattr(failures, "_DRIVER_VERSION", tmp_path / "version")
    (tmp_path / "version").write_text("NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15")
    failures.warn_of_unused_gpus()
    assert "has NVIDIA's open kernel modules" in caplog.text and "proprietary" in caplog.text


@pytest.fixture
def listed_gpu(nvidia_smi, monkeypatch):
    """TensorFlow lists a GPU, which is really the CPU. Calling this sets its compute capability and the release."""
    nvidia_smi("Tesla V100, 535.54.03")
    cpus = tf.config.list_logical_devices("CPU")[:1]
    for name in ("get_visible_devices", "list_logical_devices"):
        real = getattr(tf.config, name)
        monkeypatch.setattr(tf.config, name, lambda kind=None, real=real: cpus if kind == "GPU" else real(kind))

    def described(capability, release):
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"compute_capability": capability})
        monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: {"cuda_compute_capabilities": KERNELS[release]})

    described((7, 0), "2.15")
    failures.check_gpus.cache_clear()
    yield described
    failures.check_gpus.cache_clear()


def failing_with(message):
    def fail(*arguments, **options):
        raise tf.errors.InternalError(None, None, message)

    return fail


def test_the_installed_tensorflow_has_the_kernels_that_these_tests_assume():
    if not tf.test.is_built_with_cuda():
        pytest.skip("This TensorFlow has no GPU kernels.")
    assert tf.sysconfig.get_build_info()["cuda_compute_capabilities"] == KERNELS[tf.__version__.rpartition(".")[0]]


@pytest.mark.parametrize(
    ("capability", "release", "remedy"),
    [
        ((6, 1), "2.15", None),
        ((8, 9), "2.15", None),
        ((9, 0), "2.15", "For 2.20, which has them"),
        ((9, 0), "2.20", None),
        ((12, 0), "2.15", "Neither 2.15 nor 2.20"),
        ((12, 0), "2.20", "Neither 2.15 nor 2.20"),
    ],
)
def test_a_gpu_newer_than_the_kernels_draws_a_warning(listed_gpu, caplog, capability, release, remedy):
    listed_gpu(capability, release)
    Compute(ComputeOptions())
    assert (remedy in caplog.text and "30 minutes" in caplog.text) if remedy else not caplog.text


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "float32"), ((7, 0), "float16"), ((8, 0), "bfloat16")])
def test_the_automatic_precision_suits_the_gpu(listed_gpu, capability, precision):
    listed_gpu(capability, "2.15")
    assert Compute(ComputeOptions(precision="auto")).precision == precision


def test_a_gpu_starts_with_the_papers_whole_batch_unless_it_cannot_shrink(listed_gpu):
    assert Compute(ComputeOptions()).micro_batch_tokens >= 32 * 320
    assert Compute(ComputeOptions(), deterministic=True).micro_batch_tokens == 4096


def test_a_gpu_whose_cudnn_fails_is_refused_before_any_work(listed_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(tf.nn, "conv1d", failing_with("DNN library is not found. [Op:Conv2D]"))
    messages = start_of_training(tmp_path)
    assert "Error: TensorFlow found a GPU, but cannot compute on it: DNN library is not found" in messages
    assert "Tesla V100, 535.54.03" in messages and "Loading the encoder" not in messages


def test_an_rtx_50_that_fails_only_in_tensorflows_own_kernels_is_refused(listed_gpu, monkeypatch):
    listed_gpu((12, 0), "2.20")
    monkeypatch.setattr(tf, "tanh", failing_with("'cuLaunchKernel(...)' failed with 'CUDA_ERROR_INVALID_HANDLE'"))
    with pytest.raises(UserError, match="INVALID_HANDLE.* no kernels for this GPU, of compute capability 12"):
        Compute(ComputeOptions())


@pytest.mark.parametrize(
    ("cause", "raised"),
    [
        ("DNN library is not found.", UserError),
        ("Blas xGEMM launch failed", UserError),
        ("Incompatible shapes: [2] vs. [3]", tf.errors.InternalError),
        ("could not create a oneDNN primitive", tf.errors.InternalError),
    ],
)
def test_only_a_gpus_own_error_during_work_is_blamed_on_it(listed_gpu, cause, raised):
    with pytest.raises(raised) as caught, explaining_failures():
        raise tf.errors.InternalError(None, None, CUDNN_ERROR.format(cause))
    assert cause in str(caught.value)
