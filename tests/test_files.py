"""Files appear whole, and a failure leaves nothing."""

import subprocess
import sys

import pytest

from core_tf import limits
from core_tf.files import text_output, written_whole
from tests.support import ROOT


def test_a_failure_leaves_neither_a_partial_file_nor_new_folders(tmp_path):
    with pytest.raises(KeyboardInterrupt), text_output(tmp_path / "a" / "b" / ("long" * 60)) as file:
        file.write("half")
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


def test_what_a_killed_process_left_is_removed_but_a_live_one_s_work_is_not(tmp_path):
    path = tmp_path / "out[1].csv"
    code = (
        "import os, pathlib, sys; from core_tf.files import text_output\n"
        "with text_output(pathlib.Path(sys.argv[1])): os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", code, path], cwd=ROOT)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    with written_whole(path) as slow:
        slow.write_text("slow")
        with written_whole(path) as quick:
            quick.write_text("quick")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "slow"


@pytest.mark.parametrize(("quota", "is_limited"), [("50000 100000", True), ("max 100000", False)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, is_limited):
    monkeypatch.setattr(limits, "CPU_QUOTA", tmp_path / "cpu.max")
    unlimited = limits.usable_cores()
    limits.CPU_QUOTA.write_text(quota)
    assert limits.usable_cores() == (1 if is_limited else unlimited)
