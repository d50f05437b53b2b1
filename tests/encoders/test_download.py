"""Downloads of encoders, from loopback servers that answer as TF Hub and Hugging Face do."""

import hashlib
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from core_tf.encoders.sources import download
from core_tf.encoders.sources.hub import load_hub_encoder
from core_tf.errors import UserError
from tests.support import ROOT, QuietFiles, finish, serving

FILES = {
    "saved_model.pb": b"graph",
    "assets/vocab.txt": b"[PAD]\n[UNK]\n",
    "variables/variables.data-00000-of-00001": random.Random(0).randbytes(200_000),
}


def archive_of(files, *odd_members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("assets", "variables"):
            folder = tarfile.TarInfo(name)
            folder.type = tarfile.DIRTYPE
            archive.addfile(folder)
        for name, content in files.items():
            member = tarfile.TarInfo(name if name.startswith("/") else f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in odd_members:
            archive.addfile(member)
    return packed.getvalue()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_python(code, **variables):
    """Runs `code` as a command would, in a process of its own."""
    program = (
        "from core_tf.cli import console, process; process.configure_process()\n"
        "from core_tf.encoders.sources.download import *\n"
        f"console.exit_cleanly(lambda: exec({code!r}))"
    )
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", program], text=True, cwd=ROOT, env=os.environ | variables, **pipes)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Like tfhub.dev, it redirects to an archive only when asked for one. `faults` spoil the next downloads."""
    monkeypatch.delenv("TFHUB_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    class Hub(QuietFiles):
        archive, faults, downloads = archive_of(FILES), [], 0
        stalled, released = threading.Event(), threading.Event()
        cache = tmp_path / "cache" / "core-tf" / "tfhub"

        def do_GET(self):
            if self.path == "/bert/4?tf-hub-format=compressed":
                self.send_response(302)
                self.send_header("Location", "/storage?signature=a%2Fb")
                return self.end_headers()
            if self.path != "/storage?signature=a%2Fb":
                return self.send_error(404)
            Hub.downloads += 1
            fault = Hub.faults.pop(0) if Hub.faults else None
            self.send_response(200)
            self.send_header("Content-Length", str(len(Hub.archive)))
            self.end_headers()
            self.wfile.write(Hub.archive[:100_000])
            if fault == "stall":
                Hub.stalled.set()
                Hub.released.wait(60)
            if fault != "cut":
                self.wfile.write(Hub.archive[100_000:])
            return None

    with serving(tmp_path, Hub) as url:
        Hub.url = f"{url}/bert/4"
        yield Hub
        Hub.released.set()


def test_it_is_fetched_once_into_the_users_cache(hub):
    first, second = (download.hub_folder(hub.url) for _ in range(2))
    assert first == second and first.parent == hub.cache and contents(first) == FILES and hub.downloads == 1


@pytest.mark.parametrize("name", ["assets/vocab.txt", "variables/variables.data-00000-of-00001"])
@pytest.mark.slow
def test_a_damaged_copy_is_fetched_again(hub, hub_folder, name):
    hub.archive = archive_of(contents(hub_folder))
    (download.hub_folder(hub.url) / name).unlink()
    assert load_hub_encoder(hub.url).config.num_layers == 2 and hub.downloads == 2


def test_a_cut_connection_is_never_kept(hub):
    hub.faults.append("cut")
    with pytest.raises(UserError, match="failed.*google-bert/bert-base-uncased"):
        download.hub_folder(hub.url)
    assert not any(path.is_dir() for path in hub.cache.iterdir())
    assert contents(download.hub_folder(hub.url)) == FILES


def test_a_silent_server_times_out(hub, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    hub.faults.append("stall")
    with pytest.raises(UserError, match="timed out"):
        download.hub_folder(hub.url)


@pytest.mark.parametrize("first_is_killed", [False, True])
@pytest.mark.slow
def test_a_second_process_waits_for_the_first_and_takes_over_if_it_dies(hub, first_is_killed):
    hub.faults.append("stall")
    first = start_python(f"hub_folder({hub.url!r})")
    assert hub.stalled.wait(60)
    second = start_python(f"print(hub_folder({hub.url!r}))")
    assert "Downloading" in second.stderr.readline()
    first.kill() if first_is_killed else hub.released.set()
    folder = Path(finish(second).out.strip())
    assert (finish(first).code != 0, hub.downloads) == (first_is_killed, 1 + first_is_killed)
    assert contents(folder) == FILES and [path for path in hub.cache.iterdir() if path.is_dir()] == [folder]


def link_to(target):
    member = tarfile.TarInfo("assets/link")
    member.type, member.linkname = tarfile.SYMTYPE, target
    return member


def test_an_archive_that_is_unsafe_or_no_archive_is_refused(hub, tmp_path):
    for archive in [
        archive_of({**FILES, "../../escaped": b"x"}),
        archive_of(FILES, link_to(str(tmp_path))),
        b"<html>Log in to the guest network</html>",
    ]:
        hub.archive = archive
        with pytest.raises(UserError, match="failed"):
            download.hub_folder(hub.url)
        assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} <= {".flock"}


def test_a_cache_that_cannot_be_written_names_its_variable(hub, tmp_path):
    (tmp_path / "cache").write_text("A file is in the way.")
    with pytest.raises(UserError, match="cannot be saved.*TFHUB_CACHE_DIR"):
        download.hub_folder(hub.url)


class HuggingFace(QuietFiles):
    """Has one model under any name, and refuses those of the user `gated`.

    As a mirror may, it describes the model with another commit than the one that it holds.
    """

    files = {"config.json": b"{}", "model.safetensors": bytes(300_000), "pytorch_model.bin": b"unwanted"}
    files |= {"special_tokens_map.json": b"[]"}
    commit = "a" * 40

    def do_GET(self):
        path, status, headers = self.path.partition("?")[0], 200, {}
        if "/tree/" in path and not path.endswith(self.commit):
            body, status = b"", 404
        elif "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": name} for name, data in self.files.items()
            ]
            body = json.dumps(listing).encode()
        elif path.startswith("/api/"):
            listing = [{"rfilename": name} for name in self.files]
            body = json.dumps({"id": "a/b", "sha": "b" * 40, "siblings": listing}).encode()
        elif path.startswith("/gated/"):
            body, status, headers = b"", 401, {"X-Error-Code": "GatedRepo"}
        else:
            body = self.files[path.rpartition("/")[2]]
            headers = {"X-Repo-Commit": self.commit, "ETag": hashlib.sha1(body).hexdigest()}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def from_hugging_face(url, home, name="open/bert", before=""):
    variables = {"HF_ENDPOINT": url, "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "0"}
    return finish(start_python(f"{before}\nprint(hugging_face_folder({name!r}))", HF_TOKEN="", **variables))


def test_hugging_face_shows_progress_and_then_works_offline(tmp_path):
    with serving(tmp_path, HuggingFace) as url:
        online = from_hugging_face(url, tmp_path)
    (Path(online.out.strip()) / "special_tokens_map.json").unlink()  # As in a cache that the first release filled.
    offline = from_hugging_face(url, tmp_path)
    assert "100%" in online.err and "300k/300k" in online.err, online.err
    assert (offline.out, offline.err) == (online.out, "")
    assert sorted(contents(Path(online.out.strip()))) == ["config.json", "model.safetensors"]


def test_hugging_face_names_a_gate_and_a_file_system_without_locks(tmp_path):
    no_locks = "import errno, fcntl, unittest.mock as m; fcntl.flock = m.Mock(side_effect=OSError(errno.ENOLCK, ''))"
    with serving(tmp_path, HuggingFace) as url:
        assert from_hugging_face(url, tmp_path, "gated/bert").refused_with("is gated", "HF_TOKEN")
        assert from_hugging_face(url, tmp_path, before=no_locks).refused_with("has no locks", "HF_HUB_CACHE")
