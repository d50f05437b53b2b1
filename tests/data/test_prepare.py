import logging
import random

import numpy as np
import pytest

from core_tf.data.examples import Example
from core_tf.data.labels.label_set import count_labels
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare
from core_tf.data.splitting.splits import split_rows, text_key
from core_tf.errors import UserError


def sample(seed, rows=1000):
    chance = random.Random(seed)
    shares = {"common": 0.5, "some": 0.2, "rare": 0.03}
    return [
        Example(
            row,
            chance.choice(["Text {}", "text  {}"]).format(chance.randrange(rows * 5)),
            tuple(name for name, share in shares.items() if chance.random() < share) + ("once",) * (row == 7),
            f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        )
        for row in range(rows)
    ]


def sides(examples, seed=0, by_date=False, **options):
    options = PrepareOptions(**options)
    rows = prepare(examples, None, options).rows
    return split_rows(rows, np.zeros(len(rows), bool), options, seed, by_date)


def assert_apart(parts, key):
    keys = [set(map(key, part)) for part in parts]
    assert sum(map(len, keys)) == len(set.union(*keys))


@pytest.mark.parametrize("options", [{}, {"group_column": "day"}, {"by_date": True}])
@pytest.mark.parametrize("seed", range(4))
def test_every_row_lands_once_and_duplicates_stay_together(seed, options):
    parts = sides([row._replace(date=row.split_key) for row in sample(seed)], **options)
    assert sorted(row.id for part in parts for row in part) == list(range(1000))
    assert_apart(parts, lambda row: row.text.split()[1])
    assert all(60 <= len(part) <= 140 for part in parts[1:])
    if "group_column" in options:
        assert_apart(parts, lambda row: row.split_key)
    if "by_date" in options:
        assert (
            min(row.split_key for row in parts[0])
            < min(row.split_key for row in parts[1])
            < min(row.split_key for row in parts[2])
        )
        assert min(row.split_key for row in parts[1]) > "2024-09"


@pytest.mark.parametrize("seed", range(4))
def test_labels_keep_their_shares_and_each_is_trained(seed):
    train, *held_out = sides(examples := sample(seed), seed)
    assert "once" in count_labels(train)
    for part in held_out:
        assert abs(count_labels(part)["rare"] - count_labels(examples)["rare"] / 10) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_the_test_rows_have_as_many_unseen_labels_as_new_rows_do(seed):
    random = np.random.default_rng(seed)
    rows = [Example(row, f"Text {row}", tuple({f"w{n}x" for n in random.zipf(1.3, 2)})) for row in range(8000)]
    train, val, test = sides(rows[:4000], seed)
    known = count_labels(train)

    def unseen_share(part):
        return np.mean([label not in known for row in part for label in row.labels])

    assert unseen_share(val) == 0 < 0.08 < unseen_share(test) == pytest.approx(unseen_share(rows[4000:]), abs=0.02)


def test_the_seed_alone_decides():
    assert sides(sample(0), 1) == sides(sample(0), 1) != sides(sample(0), 2)


def test_two_rows_are_enough_and_one_is_not():
    rows = [Example(1, "x", ("a",)), Example(2, "y", ("a",))]
    assert list(map(len, sides(rows))) == [1, 1, 0]
    with pytest.raises(UserError, match="--val"):
        sides(rows[:1])


def test_labels_are_merged_dropped_and_skipped_aloud(tmp_path, caplog):
    caplog.set_level(logging.INFO, "core_tf")
    (tmp_path / "map.json").write_text('{"Bug": "bug", "spam": null, "odd": "rare"}')
    rows = [Example(n, f"t{n}", labels) for n, labels in enumerate([("Bug", "bug"), ("Bug", "odd"), ("spam",), ()])]
    splits = prepare(
        rows, rows[:1], PrepareOptions(label_map=tmp_path / "map.json", min_label_count=2, untagged="skip")
    )
    assert [row.labels for row in (*splits.rows, *splits.val)] == [("bug",)] * 3
    for phrase in (
        "changes 3 labels",
        "Dropped 1 labels",
        "Skipped 2 training rows",
    ):
        assert phrase in caplog.text


def test_the_limit_on_labels():
    with pytest.raises(UserError, match="limit of 100,000"):
        sides([Example(n, str(n), (str(n),)) for n in range(100_001)])


def test_label_order_is_by_frequency_then_name():
    assert list(count_labels([Example(1, "", ("z", "b", "a")), Example(2, "", ("z",))])) == ["z", "a", "b"]


def test_nearly_equal_names_draw_a_warning(caplog):
    sides([Example(row, f"text {row}", (name,)) for row, name in enumerate(["Billings", "billing", "login"] * 4)])
    assert "'Billings' ~ 'billing'" in caplog.text


def test_the_stored_hash_of_a_text_never_changes():
    digest = bytes.fromhex("bb409e1d985991cc")  # printf mybilliswrong | b2sum -l 64
    assert text_key("My  bill\nis wrong") == int.from_bytes(digest, "little")


@pytest.mark.parametrize("untagged", ["keep", "skip"])
def test_validation_rows_without_any_label_are_refused(untagged):
    with pytest.raises(UserError, match="No validation row has a label"):
        prepare([Example(1, "x", ("a",))], [Example(1, "y")], PrepareOptions(untagged=untagged))


def test_one_row_is_shown_as_understood(caplog):
    caplog.set_level(logging.INFO, "core_tf")
    sides([Example(1, "Hello"), Example(2, "Billed\ntwice", ("billing", "refund"))])
    assert "'Billed\\ntwice' -> ['billing', 'refund']" in caplog.text


def test_equal_texts_with_other_labels_draw_a_warning_unless_the_label_is_unjudged(caplog):
    rows = [Example(1, "Billed twice", ("billing",)), Example(2, "billed  twice", (), unjudged=("billing",))]
    prepare(rows, None, PrepareOptions())
    assert "other labels" not in caplog.text
    prepare([*rows, Example(3, "Billed twice", ("refund",))], None, PrepareOptions())
    assert "1 texts stand on several rows with other labels, such as the rows 1, 2, 3" in caplog.text
