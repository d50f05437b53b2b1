"""Each file in `samples/` gives its right labels, or asks a question whose own flags then give them."""

import lzma
import re
import shlex
import zipfile
from pathlib import Path

import pytest

from core_tf.data.labels.declared import read_label_list
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from tests.support import cli

SAMPLES = Path(__file__).with_name("samples")
USUAL = {"billing": 2, "bug": 1, "login": 2, "refund": 2, "shipping": 2}


def inspect(name, *flags):
    return cli("inspect", "--json", f"--data={SAMPLES / name}", *flags)


def suggested_flags(result):
    """Takes the flags of a refusal's first suggestion, as a shell would."""
    assert result.refused_with()
    value = r"(?:'[^']*'|[\w.]*\w)"
    return shlex.split(re.search(rf"(?:Try|[Gg]ive) ((?:--\w+={value} ?)+)", result.err)[1])


@pytest.mark.parametrize(
    "name",
    [
        *("spacy_label_value.jsonl", "name_dash_mark.csv", "one_row_per_label.csv", "flair_quoted.csv"),
        *("doccano_quoted.txt", "r_vectors.csv", "lml_tab_in_text.txt", "tickets.csv.bz2"),
    ],
)
def test_it_is_read_without_a_flag(name):
    facts = inspect(name).json
    assert (facts["rows"], facts["label_counts"], facts["unjudged_counts"]) == (6, USUAL, {})


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, USUAL) for name in ("name_score.jsonl", "vertex.jsonl", "argilla_v2.json", "ground_truth.manifest")),
        ("yes_no_rows.csv", {"billing": 2, "login": 2}),
    ],
)
def test_the_flags_that_its_refusals_suggest_read_it(name, counts):
    flags = suggested_flags(inspect(name))
    if (second := inspect(name, *flags)).code:
        flags += suggested_flags(second)
    facts = inspect(name, *flags).json
    assert (facts["rows"], facts["label_counts"]) == (6, counts)


def test_a_label_that_was_added_later_is_unjudged_on_the_old_rows():
    facts = inspect("partly_judged.csv").json
    assert (facts["label_counts"]["fraud"], facts["unjudged_counts"]) == (2, {"fraud": 3})
    assert "fraud  (1 no, 3 unjudged)" in cli("inspect", f"--data={SAMPLES / 'partly_judged.csv'}").out


def test_commas_part_numbers_but_not_a_name_in_brackets():
    assert inspect("pecos_commas.txt").json["label_counts"] == {"7": 2, **dict.fromkeys("123456", 1)}
    counts = inspect("forms_commas.csv").json["label_counts"]
    assert (len(counts), counts["Payments (cards, invoices, fees)"]) == (5, 2)


def test_a_first_label_is_not_taken_for_a_header():
    assert list(read_label_list(SAMPLES / "labels_terms.txt").declared().descriptions) == [
        "terms",
        "privacy",
        "billing",
    ]


def test_a_column_of_keywords_named_id_gives_no_ids():
    options = ReadOptions(text_columns=("TI", "AB"), label_columns=("DE",))
    assert [row.id for row in read_examples(SAMPLES / "wos_tabs.txt", options)] == [1, 2, 3, 4, 5, 6]


def test_paragraphs_are_joined():
    first, *_ = read_examples(SAMPLES / "paragraph_lists.jsonl")
    assert first.text == "Hello.\nMy card was charged twice for the March order."


def test_a_question_lists_the_likeliest_columns_first():
    assert inspect("zotero.csv").refused_with("--text_columns from 'Abstract Note', 'Title'")
    assert inspect("zotero.csv", "--text_columns=Title").refused_with("--label_columns from 'Manual Tags'")


def test_xml_is_named():
    assert inspect("wordpress.xml").refused_with("XML is not read", "Convert")


def test_xz_and_a_zip_of_one_file_are_unpacked(tmp_path):
    content = (SAMPLES / "r_vectors.csv").read_bytes()
    (tmp_path / "rows.csv.xz").write_bytes(lzma.compress(content))
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export/rows.csv", content)
        archive.writestr("__MACOSX/export/._rows.csv", "")
    assert [inspect(tmp_path / name).json["label_counts"] for name in ("rows.csv.xz", "export.zip")] == [USUAL] * 2
    with zipfile.ZipFile(tmp_path / "export.zip", "a") as archive:
        archive.writestr("other.csv", content)
    assert inspect(tmp_path / "export.zip").refused_with("holds 2 files")
