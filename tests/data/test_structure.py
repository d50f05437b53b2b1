"""Parents and groups, from the file of `--labels` to the training rows; and the labels that `--init_from` hands on."""

import json

import pytest

from core_tf.data.examples import Example
from core_tf.data.labels.declared import read_label_list
from core_tf.data.labels.evident import evident_structure
from core_tf.data.labels.label_set import LabelSet, count_labels
from core_tf.data.labels.structure import Structure
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare
from core_tf.errors import UserError
from tests.support import ROOT

TREE = {"money": "payments", "refund": {"parent": "money"}, "low": {"group": "p"}, "high": {"group": "p"}}


def rows_of(*labels):
    return [Example(index, f"text {index}", tuple(names.split())) for index, names in enumerate(labels, 1)]


@pytest.fixture
def prepared(tmp_path):
    def run(rows, labels=None, label_map=None, earlier=None, **options):
        for name, value in (("labels", labels), ("label_map", label_map)):
            if value:
                options[name] = tmp_path / f"{name}.json"
                options[name].write_text(json.dumps(value))
        return prepare(rows, None, PrepareOptions(**options), earlier=earlier or LabelSet())

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.json", json.dumps(TREE)),
        ("l.csv", "Group;Name;Parent;Description\n;money;;payments\n;refund;money;\np;low\np;high;;\n"),
        (
            "l.tsv",
            "label\tdescription\tparent\tgroup\r\nmoney\tpayments\r\nrefund\t\t money\r\nlow\t\t\tp\r\nhigh\t\t\tp",
        ),
    ],
)
def test_an_object_and_a_table_say_the_same(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    descriptions, structure = read_label_list(tmp_path / name).declared()
    assert descriptions == {"money": "payments", "refund": "", "low": "", "high": ""}
    assert structure == Structure({"refund": "money"}, {"low": "p", "high": "p"})


def test_rcv1s_topics_are_a_tree_under_four_roots():
    labels, structure = read_label_list(ROOT / "core_tf" / "data" / "labels" / "rcv1_labels.tsv").declared()
    assert len(labels) == 103 and labels.keys() - structure.parents.keys() == {"CCAT", "ECAT", "GCAT", "MCAT"}
    assert structure.ancestors("C1511") == ["C151", "C15", "CCAT"] and structure.ancestors("GWEA") == ["GCAT"]


@pytest.mark.parametrize(
    ("labels", "phrase"),
    [
        ({"a": {"parent": "b"}, "b": {"parent": "a"}}, "cycle: 'a' has the parent 'b' has the parent 'a'"),
        ({"a": {"parent": "a"}}, "cycle"),
        ({"a": {"parent": "mony"}}, "'mony', which is neither"),
        ({"a": {"group": "g"}, "b": {"parent": "a", "group": "g"}}, "group 'g' lies both above and below"),
        ({"a": {"parents": ["b"]}}, "'a' has another shape"),
        ({"a": {"group": "g"}, "b": {"group": "g"}}, r"1 training rows have more than one .* row 2 \(a and b\)"),
    ],
)
def test_an_impossible_structure_is_refused(prepared, labels, phrase):
    with pytest.raises(UserError, match=phrase):
        prepared(rows_of("a", "a b"), labels)


def test_rows_get_their_ancestors_and_a_parent_comes_before_its_child(prepared):
    rows = [*rows_of("a low", "high"), Example(3, "three", ("low",), unjudged=("a",))]
    data = prepared(rows, {**TREE, "a": {"parent": "refund"}})
    assert data.rows[0].labels == ("a", "refund", "money", "low") and data.rows[2].unjudged == ("a", "refund", "money")
    assert data.labels.names == ("low", "high", "money", "refund", "a") and data.labels.structure.required == ["p"]
    assert not prepared(rows_of("low", "refund"), TREE).labels.structure.required


def test_a_rare_contradiction_is_named_and_teaches_nothing(prepared, caplog):
    data = prepared(rows_of(*["low", "high"] * 10, "low high refund"), TREE)
    assert "row 21 (low and high)" in caplog.text and data.labels.structure.required == ["p"]
    assert (data.rows[-1].labels, data.rows[-1].unjudged) == (("refund", "money"), ("low", "high"))


def test_the_structure_follows_the_label_map():
    structure = Structure({"b": "a", "c": "b", "d": "b"}, {"c": "g", "d": "g"})
    assert structure.renamed({"b": None, "d": "e"}) == Structure({"c": "a", "e": "a"}, {"c": "g", "e": "g"})
    assert structure.renamed({"b": "a"}).parents == {"c": "a", "d": "a"}


def test_only_the_map_drops_an_earlier_label(prepared):
    earlier = LabelSet({"a": 9, "b": 8, "c": 7, "d": 6, "e": 5}, structure=Structure({"e": "a"}))
    labels = prepared(
        rows_of("a", "a", "e", "x"), None, {"a": "z", "b": "c", "d": None}, earlier, min_label_count=2
    ).labels
    assert labels.counts == {"z": 3, "e": 1, "c": 0} and labels.inherited == {"z": 9, "c": 15, "e": 5}
    assert labels.absent == ("c",) and labels.structure.parents == {"e": "z"}


def test_a_map_that_the_earlier_run_had_holds_for_new_rows_and_is_not_applied_to_that_run_again(prepared):
    swap = {"a": "b", "b": "a"}
    earlier = LabelSet({"b": 9, "a": 8}, label_map=swap)
    assert prepared(rows_of("a"), None, swap, earlier).labels.inherited == {"b": 9, "a": 8}
    earlier = LabelSet({"plastic": 9}, label_map={"card": "plastic"})
    assert prepared(rows_of("card"), earlier=earlier).labels.counts == {"plastic": 1}
    assert prepared(rows_of("card", "plastic"), None, {"plastic": "cards"}, earlier).labels.counts == {"cards": 2}


def test_a_chain_of_renames_is_followed_and_a_circle_is_refused(prepared):
    chain = {"card": "plastic", "plastic": "cards", "junk": "spam", "spam": None}
    assert prepared(rows_of("card", "plastic", "junk"), None, chain).labels.counts == {"cards": 2}
    with pytest.raises(UserError, match="in a circle"):
        prepared(rows_of("a"), None, {"a": "b", "b": "c", "c": "a"})


def test_evident_structure_is_found_and_chance_is_not():
    rows = rows_of(
        *["area/ui low", "area/db high", "area/db low db/slow", "area/ui high"] * 20, "area/ui low x", "area/ui low y"
    )
    found = evident_structure(rows, count_labels(rows))
    assert found["prefixes"] == {"area": ["area/ui", "area/db"]} and found["parents"]["db/slow"] in ("area/db", "low")
    assert {(*sorted(group["labels"]), group["on_every_row"]) for group in found["groups"]} == {
        ("area/db", "area/ui", True),
        ("high", "low", True),
    }
