from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from core_tf.data.reading.aapd import LABELS
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from experiments import aapd, fetch
from tests.support import QuietFiles, serving

CONTENT = b"hello\n"
IDS = {"text_val": "ce013625030ba8dba906f756967f9e9ca394464a"}  # From `git hash-object`.


class CutShort(QuietFiles):
    def copyfile(self, source, target):
        target.write(source.read(3))


@pytest.fixture
def site(tmp_path):
    for mirror, content in (("good", CONTENT), ("bad", b"other\n")):
        (tmp_path / mirror).mkdir()
        (tmp_path / mirror / "text_val").write_bytes(content)
    return tmp_path


def test_takes_the_first_mirror_that_verifies_and_then_needs_none(site):
    with serving(site) as url:
        aapd.download(site / "out", [f"{url}/absent", f"{url}/bad", f"{url}/good"], IDS)
    aapd.download(site / "out", [], IDS)
    assert (site / "out" / "text_val").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("mirror", "handler", "cause"), [("bad", QuietFiles, "wrong checksum"), ("good", CutShort, "was cut")]
)
def test_a_wrong_or_interrupted_download_is_not_kept(site, mirror, handler, cause):
    with serving(site, handler) as url, pytest.raises(UserError, match=cause):
        aapd.download(site / "out", [f"{url}/{mirror}"], IDS)
    assert not (site / "out").exists()


@pytest.mark.parametrize(
    ("answers", "waits", "refusal"),
    [
        ([(429, "7"), (503, None)], [7, 10], None),
        ([(503, "Wed, 21 Oct 2015 07:28:00 GMT")], [0], None),
        ([(429, "1")] * 3, [1, 1], "429"),
        ([(429, "3600")], [], "try again in 60.0 minutes"),
    ],
)
def test_a_busy_host_is_given_the_time_that_it_asks_for(site, monkeypatch, answers, waits, refusal):
    left, waited = list(answers), []

    class Busy(QuietFiles):
        def do_GET(self):
            if not left:
                super().do_GET()
                return
            status, wait = left.pop(0)
            self.send_response(status)
            if wait:
                self.send_header("Retry-After", wait)
            self.end_headers()

    monkeypatch.setattr(fetch, "time", SimpleNamespace(sleep=waited.append))
    with serving(site, Busy) as url, pytest.raises(UserError, match=refusal) if refusal else nullcontext():
        aapd.download(site / "out", [f"{url}/good"], IDS)
    assert waited == waits and (site / "out" / "text_val").exists() == (not refusal)


def test_no_network_names_data_dir(site):
    with serving(site) as url:
        pass
    with pytest.raises(UserError, match="Check the network.*DATA_DIR="):
        aapd.download(site / "out", [url], IDS)


def test_a_changed_file_is_not_overwritten(site):
    with pytest.raises(UserError, match="wrong checksum"):
        aapd.download(site / "bad", [], IDS)


@pytest.mark.parametrize("is_wrong", [True, False])
def test_the_wrong_header_is_told_from_the_corrected_one(tmp_path, caplog, is_wrong):
    true_order = [label.lower() for label in LABELS]
    rows = [{"cs.it", "math.it"}, {"cs.cl", "cmp-lg"}]
    lines = [["abstract", *sorted(true_order)]]
    lines += [
        ["a text", *(str(int(name in row)) for name in (true_order if is_wrong else sorted(true_order)))]
        for row in rows
    ]
    (tmp_path / "test.csv").write_text("\n".join(map(",".join, lines)))
    assert [set(example.labels) for example in read_examples(tmp_path / "test.csv")] == rows
    assert ("header is wrong" in caplog.text) == is_wrong


def test_the_real_copies_agree(real_data):
    assert aapd.unverified_files(real_data / "aapd") == ["text_train"]
    official = [{label.lower() for label in row.labels} for row in read_examples(real_data / "aapd" / "text_test")[:20]]
    for name in ("zenodo_test.csv", "corrected_test.csv"):
        assert [set(row.labels) for row in read_examples(real_data / "aapd-layouts" / name)] == official
