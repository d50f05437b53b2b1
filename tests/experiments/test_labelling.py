import pytest

from core_tf.data.reading import read_examples
from experiments.labelling import swaps
from tests.support import TICKETS, cli


@pytest.mark.parametrize("seed", range(3))
def test_a_swap_changes_one_label_of_a_row(seed):
    truth = read_examples(TICKETS)
    changes = [set(row.labels) ^ set(true.labels) for row, true in zip(swaps.with_swaps(truth, 30, seed), truth)]
    assert [len(change) for change in changes if change] == [2] * 30


@pytest.mark.slow
def test_the_swapped_rows_are_counted(tmp_path):
    flags = f"--data={TICKETS}", f"--work_dir={tmp_path}", "--seeds=1", "--train_flags=--model=br"
    result = cli(*flags, "--share=0.1", script=swaps).json
    assert result["swapped"] == 20 and result["share_found"] == result["seeds"][0]["found"] / 20 > 0.4
