"""Small model-written files, each in the shape that a real tool gives its exports."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from core_tf.data.examples import Example, with_names
from core_tf.data.labels.declared import read_label_list
from core_tf.data.labels.label_set import relabel
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.options import ReadOptions
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare, prepare_files
from core_tf.errors import UserError
from core_tf.export.graph_markup import words_in_graph
from core_tf.markup import words_of
from tests.support import cli

FILES = Path(__file__).with_name("files")
TOPICS = {"billing", "refund", "bug", "login", "shipping"}


def prepared(path, labels=None, val=None, reading=None, **options):
    options = PrepareOptions(labels=labels and FILES / labels, **options)
    return prepare_files([FILES / path], val, ReadOptions(**reading or {}), options)


def cycled(header, cells, rows=24):
    return header + "\n" + "".join(f"the words of row {row},{cells[row % len(cells)]}\n" for row in range(rows))


@pytest.mark.parametrize("name", ["level_columns.csv", "path_cells.csv"])
def test_a_tree_in_the_rows_becomes_the_structure(name, tmp_path):
    structure = (data := prepared(name)).labels.structure
    assert len(data.labels.names) == 9 and len(structure.parents) == 6 and structure.required == ["level 1", "level 2"]
    assert structure.parents["Billing > Other"] == "Billing" and data.rows[0].labels == ("Billing > Refund", "Billing")
    assert (
        cli("train", f"--train={FILES / name}", f"--run_dir={tmp_path}", "--dry_run").json["parents"]
        == structure.parents
    )
    assert not prepared(name, as_written=True).labels.structure


@pytest.mark.parametrize(
    ("header", "cells", "parents"),
    [
        ("text,l1,l2,l3", ["a,b,c", "a,b,d", "e,f,"], 4),
        ("text,category_1,category_2", ["a,b", "a,c", "d,e", "d,f"], 4),
        ("text,tags", ["a::b", "a::c|d::e"], 3),
        ("text,category", ["/Arts/Music", "/Arts/Film", "/Sports"], 2),
        ("text,tag 1,tag 2", ["a,b", "b,c", "c,a"], 0),
        ("text,labels", ["area/ui|kind/bug", "area/db|kind/bug"], 0),
        ("text,labels", ["age > 50", "age > 70", "CI/CD"], 0),
    ],
)
def test_other_trees_and_what_only_looks_like_one(save, header, cells, parents):
    assert len(prepared(save(cycled(header, cells))).labels.structure.parents) == parents


def test_one_label_on_every_row_is_one_choice_until_later_rows_show_more(save):
    labels = prepared("one_label_each.csv").labels
    assert labels.structure.required and labels.structure.groups.keys() == set(labels.names)
    assert not prepare(
        [Example(1, "both", ("billing", "bug"))], None, PrepareOptions(), earlier=labels
    ).labels.structure
    assert not prepared("one_label_each.csv", val=FILES / "tickets.csv").labels.structure


def test_commas_within_names_make_no_labels(save):
    assert len(prepared("commas_in_names.csv").labels.names) == 4
    unclear = save(cycled("text,category", ['"Food, Drink"', "Travel", '"Home, Garden"']))
    with pytest.raises(UserError, match="one label or several.*--label_separator=none"):
        prepared(unclear)
    assert len(prepared(unclear, reading={"label_separator": "none"}).labels.names) == 3
    assert len(prepared(save(cycled("text,tags", ['"Bug, login"', "login", "Bug"]))).labels.names) == 2


def test_spellings_of_one_label_are_one_label_in_later_files_too(save):
    labels = prepared("float_labels.csv").labels
    assert labels.counts == {"1": 2, "2": 2, "3": 2}
    cells = ["billing", "billing", "Billing", "billing.", "ｂｉｌｌｉｎｇ", "IT", "it", "1.1", "1.10", "007", "7"]
    labels = prepared(save(cycled("text,labels", cells)), reading={"label_separator": "none"}).labels
    assert set(labels.names) == set(cells[:1] + cells[5:])
    assert labels.applied_to([Example(1, "x", ("BILLING", "7.0"))])[0].labels == ("billing", "7")


def test_a_title_beside_a_text_is_read_and_a_category_is_not(read):
    assert prepared("title_beside_text.csv").rows[0].text.startswith("Charged twice\nPlease see")
    assert read(cycled("text,subject,labels", ["news,a", "sport,b"]))[0].text == "the words of row 0"


def test_rows_keep_the_ids_that_they_have():
    assert [row.id for row in prepared("blank_id.csv").rows][:4] == ["T-11", "T-12", "row 3", "T-14"]


def test_a_few_empty_texts_are_left_out_and_many_draw_a_question(save):
    assert len(prepared(save(cycled("text,labels", "ab") + ",a\n" * 2)).rows) == 24
    path = save(cycled("text,labels", "ab") + ",a\n" * 12)
    with pytest.raises(UserError, match="12 of the 36 rows have an empty text.*--text_columns=text"):
        prepared(path)
    assert len(prepared(path, reading={"text_columns": ("text",)}).rows) == 24


def test_published_vocabularies():
    assert set(prepared("tickets.csv", "vocabulary_comments.txt").labels.names) == TOPICS
    described = prepared("tickets.csv", "vocabulary_objects.json").labels.descriptions
    assert described.keys() == TOPICS and any(described.values())
    thesaurus = prepared("tickets.csv", "vocabulary_ids.csv").labels
    assert len(thesaurus.names) == 6 and thesaurus.structure.parents == {"billing": "money", "refund": "money"}
    annif = prepared("corpus_annif.tsv", "vocabulary_annif.tsv").labels
    assert len(annif.names) == 5 and annif.descriptions["http://example.org/topics/t1"] == "billing"


@pytest.mark.parametrize(("root", "money"), [("", "1.0"), ("0", "1"), ("NULL", "1"), ("77", "1")])
def test_a_parents_id_never_becomes_a_label(save, caplog, root, money):
    path = save(f"id,name,parent\n1,money,{root}\n2,refund,{money}\n3,bug,{root}\n")
    assert read_label_list(path).declared().structure.parents == {"refund": "money"}
    assert ("no row has the id" in caplog.text) == (root == "77")


@pytest.mark.parametrize(
    "line", ["<http://x.org/{0}>,{1}", "{1};<http://x.org/{0}>", "<http://x.org/{0}>\t{1}\tchecked"]
)
def test_a_vocabulary_without_a_header_gives_its_names(tmp_path, line):
    names, path = ["billing", "refund", "bug", "login"], tmp_path / "topics.tsv"
    path.write_text("\n".join(line.format(*row) for row in enumerate(names)))
    assert read_label_list(path).declared().descriptions == dict.fromkeys(names, "")


MARKUP = {
    "<p>one</p><P CLASS=x>t<b>w</b>o</P>three<br/>four": "one two three four",
    "<html><head><title>x</title><style>p {a:b}</style></head><body>a&nbsp;&amp;&#233;&#xE9;&#146;</body>": "a &éé’",
    "<div title='a > b'><!--[if mso]><p>hidden</p><![endif]--><![if !vml]>shown<![endif]></div>": "shown",
    "<p>1 < 2 &amp;lt; 3 &x; R&D</p><script>if (a<b) x()</script><o:p></o:p><img src=": "1 < 2 &lt; 3 &x; R&D",
    **{text: text for text in ("How do I centre a <div>?", "List<String> &amp; </s>", "")},
}


def test_html_gives_its_words_also_in_a_graph():
    in_graph = tf.function(words_in_graph, input_signature=[tf.TensorSpec([None], tf.string)])(list(MARKUP))
    assert list(map(words_of, MARKUP)) == list(MARKUP.values())
    assert [" ".join(text.decode().split()) for text in in_graph.numpy()] == list(MARKUP.values())


def test_a_label_that_the_validation_file_lacks_beyond_chance_is_unjudged_there(save):
    train = save(cycled("text,labels", ["a|b", "a", "b", "new"], 200) + "one more,rare\n")
    val = save(cycled("text,labels", ["a|b", "a", "b"], 60), "val.csv")
    assert {row.unjudged for row in prepared(train, val=val).val} == {("new",)}


def test_labels_that_a_file_lacks_are_held_once_however_many_its_rows():
    names = [f"label {number}" for number in range(20_000)]
    rows = with_names([Example(row, f"text {row}", (names[row % 5],)) for row in range(20_000)], unjudged=names[5:])
    targets = Targets.of(relabel(rows, {"label 9": None}), names)
    assert targets.unjudged.nnz == 19_994 and targets.counts()[1][[4, 5, 9]].tolist() == [20_000, 0, 20_000]
    assert np.array_equal(targets[np.array([1])].to_array()[0, :7], [0, 1, 0, 0, 0, -1, -1])
