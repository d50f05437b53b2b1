"""Every layout, on invented stories."""

import contextlib
import gzip
import io
import random
import tarfile
import zipfile

import pytest

from core_tf.data.labels.label_set import count_labels
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from experiments import rcv1, rcv1_layouts, reproduce
from experiments.datasets import find_dataset
from tests.support import ROOT, SMALL, cli

CODES = [
    line.split()[0] for line in (ROOT / "core_tf" / "data" / "labels" / "rcv1_labels.tsv").read_text().splitlines()[1:]
]
TOPICS = {1000 + row: (CODES[row % 103], CODES[(row + 1) % 103]) for row in range(206)}
RECIPE = ("--dataset=rcv1", f"--flagfile={ROOT / 'experiments' / 'rcv1.flags'}")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "copy").mkdir()
    return tmp_path / "copy"


def story(number):
    return (
        f'<?xml version="1.0" encoding="iso-8859-1" ?>\n<newsitem itemid="{number}" id="root"><title>Not read</title>'
        f"<headline>Café {number}</headline><text>\n<p>Beans &amp; cups.</p>\n<p>More.</p></text><metadata>"
        '<codes class="bip:countries:1.0"><code code="PERU"/></codes>'
        '<codes class="bip:topics:1.0"><code code="UNCORRECTED"/></codes></metadata></newsitem>'
    ).encode("iso-8859-1")


def write_qrels(folder):
    lines = [f"{code} {number} 1\n" for number, codes in TOPICS.items() for code in codes]
    (folder / "rcv1-v2.topics.qrels").write_text("".join(lines))


def write_nist(folder, packing):
    write_qrels(folder)
    day = (folder if packing == "folder" else folder.parent) / "19960820"
    day.mkdir()
    for number in (999, *TOPICS):  # V2 drops the first.
        (day / f"{number}newsML.xml").write_bytes(story(number))
    if packing == "tar":
        with tarfile.open(folder / "rcv1.tar.xz", "w:xz") as archive:
            archive.add(day, "rcv1/19960820")
    if packing == "zip":
        with zipfile.ZipFile(folder / "19960820.zip", "w") as archive:
            for path in day.iterdir():
                archive.write(path, path.name)


def write_sgm(folder, text_name, label_name, splits):
    for split, numbers in zip(splits, (list(TOPICS)[:200], list(TOPICS)[200:203], list(TOPICS)[203:])):
        (folder / text_name.format(split)).write_text("".join(f"story {number}\n" for number in numbers))
        (folder / label_name.format(split)).write_text("".join(" ".join(TOPICS[each]) + "\n" for each in numbers))


def found(folder):
    dataset = find_dataset("rcv1", folder)
    splits = [read_examples(path, ReadOptions()) for path in dataset.files.values()]
    rows = [row for split in splits for row in split]
    assert sorted(count_labels(rows)) == sorted(CODES) and len(set(CODES)) == 103
    return dataset, [len(split) for split in splits], rows


@pytest.mark.parametrize("packing", ["tar", "folder", "zip"])
def test_nists_stories_get_the_corrected_topics(folder, packing):
    write_nist(folder, packing)
    dataset, sizes, rows = found(folder)
    assert sizes == [166, 20, 20] and "split at random" in dataset.departures[0]
    assert {row.id: (row.text, row.labels) for row in rows} == {
        number: (f"Café {number}\nBeans & cups.\nMore.", codes) for number, codes in TOPICS.items()
    }


def test_only_sgms_first_split_at_its_full_size_is_comparable(folder, monkeypatch):
    write_sgm(folder, "text_{}", "label_{}", ("train", "val", "test"))
    assert "200 / 3 / 3 rows" in found(folder)[0].departures[0]
    monkeypatch.setattr(rcv1_layouts, "PAPER_SIZES", (200, 3, 3))
    assert (found(folder)[0].title, found(folder)[0].departures) == ("RCV1-V2", [])


def test_sgms_later_split(folder):
    write_sgm(folder, "{}.src", "{}.tgt", ("train", "valid", "test"))
    assert "2020" in found(folder)[0].departures[0]


@pytest.mark.parametrize("layout", ["lyrl", "libsvm"])
def test_stems_keep_their_test_split(folder, layout):
    train, test = list(TOPICS)[:100], list(TOPICS)[100:]
    if layout == "lyrl":
        write_qrels(folder)
        for name, numbers in (("train", train), ("test_pt0", test[:50]), ("test_pt1", test[50:])):
            records = "".join(f".I {number}\n.W\nbean cup\nmor\n\n" for number in numbers)
            (folder / f"lyrl2004_tokens_{name}.dat.gz").write_bytes(gzip.compress(records.encode()))
    else:
        for name, numbers in (("train", train), ("test", test)):
            lines = (f"{number}\t{' '.join(TOPICS[number])}\tbean cup mor\n" for number in numbers)
            (folder / f"rcv1_topics_{name}.txt").write_text("".join(lines))
    dataset, sizes, rows = found(folder)
    assert sizes == [90, 10, 106] and "stems" in dataset.departures[0]
    assert {row.text for row in rows} == {"bean cup mor"}


def test_a_broken_copy_is_named(folder):
    write_nist(folder, "tar")
    archive = folder / "rcv1.tar.xz"
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(UserError, match="not a whole archive"):
        find_dataset("rcv1", folder)
    (folder / "rcv1-v2.topics.qrels").unlink()
    with pytest.raises(UserError, match=r"lacks rcv1-v2\.topics\.qrels"):
        find_dataset("rcv1", folder)


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_damaged_archive_never_gives_other_stories(tmp_path, compression):
    path, numbers = tmp_path / "rcv1.tar", list(TOPICS)[:20]
    with tarfile.open(path, f"w:{compression}") as archive:
        for number in numbers:
            member = tarfile.TarInfo(f"{number}newsML.xml")
            member.size = len(story(number))
            archive.addfile(member, io.BytesIO(story(number)))
        end = archive.offset
    whole, stories = path.read_bytes(), list(rcv1.read_stories(path, TOPICS))
    assert [row.id for row in stories] == numbers

    places = random.Random(0).sample(range(len(whole)), 100) if compression else range(0, end, 256)
    for place in places:
        path.write_bytes(whole[:place])
        with pytest.raises(UserError, match="not a whole"):
            list(rcv1.read_stories(path, TOPICS))
    for place in places if compression else range(0, end, 1024):  # A plain tar checks only its headers.
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with contextlib.suppress(UserError):
            assert list(rcv1.read_stories(path, TOPICS)) == stories


def test_a_missing_story_is_not_called_a_damaged_archive(folder):
    (folder / "1000newsML.xml").symlink_to(folder / "absent")
    with pytest.raises(FileNotFoundError, match="1000newsML"):
        list(rcv1.read_stories(folder, TOPICS))


def test_without_data_it_says_how_to_get_them(folder):
    assert cli(*RECIPE, "--data_dir=", script=reproduce).refused_with("trec.nist.gov")
    assert cli(*RECIPE, f"--data_dir={folder}", script=reproduce).refused_with("no known layout", "trec.nist.gov")


@pytest.mark.slow
def test_a_trial_runs_to_the_export(folder):
    write_nist(folder, "tar")
    result = cli(*RECIPE, f"--data_dir={folder}", *SMALL, "--max_length=128", "--max_steps=2", script=reproduce)
    assert "not comparable with the paper" in result.err and "Exported to" in result.out, result.err
    assert "0.8870" in result.out and "not the reproduction: the data is NIST's stories" in result.out
