"""`core-tf serve`, as a real process on a free port of the loopback address."""

import base64
import contextlib
import csv
import errno
import gzip
import http.client
import json
import random
import re
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from core_tf import Tagger
from core_tf.serving.http.server import listening
from core_tf.serving.predictor import OnnxPredictor
from tests.support import TEXTS, TICKETS, cli, finish, start, wait_until

MODEL = "/v1/models/tickets"
PREDICT = f"{MODEL}:predict"


class Server:
    def __init__(self, process):
        self.process, self.log = process, ""
        self.host, self.port = re.search(r"http://(.+?):(\d+)/", self.await_log("Serving")).groups()

    def await_log(self, phrase):
        while phrase not in (line := self.process.stderr.readline()):
            assert line, self.log
            self.log += line
        return line

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(self.host, int(self.port), timeout=60))

    def fetch(self, path, body=None, **headers):
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def ask(self, path, body=None, **headers):
        status, content = self.fetch(path, json.dumps(body) if isinstance(body, (dict, list)) else body, **headers)
        return status, json.loads(content)

    def version(self):
        return self.ask(MODEL)[1]["model_version_status"][0]["version"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.fetch("/metrics")[1].decode())
        samples = [sample for family in families for sample in family.samples if sample.name == f"core_tf_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def begin(self, path, body, length=None):
        """Sends a request, or with `length` the start of one, and leaves the answer unread."""
        connection = http.client.HTTPConnection(self.host, int(self.port), timeout=60)
        connection.request("POST", path, body, {"Content-Length": length or len(body)})
        return connection

    def resident_megabytes(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024


@contextlib.contextmanager
def running(folder, *flags):
    process = start("serve", f"--model_dir={folder}", "--port=0", *flags)
    try:
        yield Server(process)
    finally:
        process.terminate()
        result = finish(process)
    assert result.code == 143 and "Traceback" not in result.err, result.err


def add_version(source, folder):
    shutil.copytree(source, folder.with_name("copying")).rename(folder)


@pytest.fixture(scope="module")
def server(model_dir):
    with running(model_dir, "--max_texts=5", "--max_body_bytes=200000", "--max_answer_bytes=900") as server:
        yield server


def test_it_answers_in_each_of_tf_servings_forms(server, model_dir):
    predictor = OnnxPredictor(model_dir)
    scores, predicted, *_ = predictor.predict(TEXTS)
    status, by_row = server.ask(PREDICT, {"instances": TEXTS})
    assert status == 200 and list(by_row) == ["predictions"]
    columns = {name: [row[name] for row in by_row["predictions"]] for name in by_row["predictions"][0]}
    np.testing.assert_allclose(columns["scores"], scores, atol=1e-6)
    assert (columns["predicted"], columns["label_names"]) == (predicted.tolist(), [list(predictor.labels)] * 4)

    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    unpadded = [{"b64": text["b64"].rstrip("=")} for text in encoded]
    packed = gzip.compress(json.dumps({"instances": TEXTS}).encode())
    assert unpadded != encoded and server.ask(PREDICT, packed, **{"Content-Encoding": "gzip"}) == (200, by_row)
    for instances in ([{"text": text} for text in TEXTS], encoded, unpadded, [{"text": text} for text in encoded]):
        assert server.ask(PREDICT, {"instances": instances, "signature_name": "serving_default"}) == (200, by_row)
    for inputs in (TEXTS, {"text": TEXTS}):
        assert server.ask(f"{MODEL}/versions/2:predict", {"inputs": inputs}) == (200, {"outputs": columns})
    assert server.ask(PREDICT, {"instances": []}) == (200, {"predictions": []})
    assert server.ask(PREDICT, '{"instances": ["half \\ud83d a pair"]}')[0] == 200


def test_tag_gives_the_taggers_answers_and_counts_them(server, model_dir):
    before = server.metric("answers_total", sure="unknown"), server.metric("requests_total", route="tag", status="200")
    for options in ({}, {"top_k": 2}, {"top_k": 1, "without_labels": ["billing"]}):
        expected = Tagger(model_dir).tag(TEXTS, **options)
        status, content = server.ask("/tag", {"texts": TEXTS, **options})
        assert (status, list(content), content["version"]) == (200, ["answers", "version"], 2)
        assert content["answers"] == [{**row, "scores": pytest.approx(row["scores"], abs=1e-6)} for row in expected]
    assert server.ask("/tag", {"texts": []}) == (200, {"answers": [], "version": 2})
    assert server.metric("answers_total", sure="unknown") == before[0] + 3 * len(TEXTS)
    assert server.metric("requests_total", route="tag", status="200") == before[1] + 4
    assert server.metric("request_seconds_count", route="tag") >= 4 and server.metric("model_version") == 2


def test_tag_reads_a_record_as_predict_reads_a_row(server, model_dir):
    with TICKETS.open(encoding="utf-8-sig", newline="") as file:
        records = list(csv.DictReader(file))[:4]
    expected = cli("predict", f"--model_dir={model_dir}", f"--data={TICKETS}").rows
    for answer, row in zip(server.ask("/tag", {"texts": records})[1]["answers"], expected):
        assert answer["scores"] == pytest.approx({label: row["scores"][label] for label in row["labels"]}, abs=1e-4)


def test_it_is_on_loopback_with_a_status_and_docs_that_need_no_other_host(server):
    state = {"version": "2", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert server.host == "127.0.0.1" and server.ask(MODEL) == (200, {"model_version_status": [state]})
    links = re.findall(r"""(?:src=|href=|url: )["'](.+?)["']""", server.fetch("/docs")[1].decode())
    assert len(links) >= 3 and all(re.match("/[^/]", link) and server.fetch(link)[0] == 200 for link in links)
    route = server.ask("/openapi.json")[1]["paths"]["/v1/models/{name}:predict"]["post"]
    assert server.ask(PREDICT, route["requestBody"]["content"]["application/json"]["schema"]["examples"][0])[0] == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (PREDICT, "{broken", 400, "not valid JSON"),
        (PREDICT, b'{"instances": ["\xff"]}', 400, "not valid JSON"),
        (PREDICT, "[" * 100_000, 400, "not valid JSON"),
        (PREDICT, ["a"], 400, "must be an object"),
        (PREDICT, {"instances": ["a"], "inputs": ["a"]}, 400, "either"),
        (PREDICT, {"instances": "a"}, 400, "valid list"),
        (PREDICT, {"instances": ["a", None]}, 400, "instances[1] is null"),
        (PREDICT, {"instances": [["a"]]}, 400, "instances[0] is a list"),
        (PREDICT, {"instances": [{"body\ud83d": "a"}]}, 400, "body"),
        (PREDICT, {"instances": [{"b64": "!"}]}, 400, "base64"),
        (PREDICT, {"instances": ["a"], "signature_name": "from_token_ids"}, 400, "serving_default"),
        (PREDICT, {"instances": ["a"] * 6}, 413, "--max_texts is 5"),
        (PREDICT, {"instances": ["a"] * 5}, 413, "--max_answer_bytes is 900"),
        (PREDICT, {"instances": ["a"], "top_k": 1}, 400, "/tag"),
        (PREDICT, {"instances": ["a"], "without_label": ["bug"]}, 400, '"without_label" is unknown'),
        ("/tag", {"texts": ["a"] * 5, "top_k": 7}, 413, "--max_answer_bytes is 900"),
        ("/tag", {"texts": ["a"] * 6}, 413, "--max_texts is 5"),
        ("/tag", {"texts": ["a"], "topk": 1}, 400, '"topk" is unknown'),
        ("/tag", {"texts": ["a"], "top_k": True}, 400, '"top_k" is true'),
        ("/tag", {"texts": ["a"], "only_labels": ["nope"]}, 400, "'nope'"),
        ("/tag", {}, 400, '"texts" is missing'),
        ("/tag", {"texts": ["a", {"titel": "a"}]}, 400, "texts[1] is an object"),
        (PREDICT, None, 404, "POST"),
        ("/v1/models/other:predict", {"instances": ["a"]}, 404, "only 'tickets'"),
        (f"{MODEL}/versions/1:predict", {"instances": ["a"]}, 404, "only 2"),
        ("/predict", {"instances": ["a"]}, 404, PREDICT),
    ],
    ids=lambda value: f"{value!a:.30}",
)
def test_a_bad_request_is_told_the_cause(server, path, body, status, cause):
    answer = server.ask(path, body)
    assert answer[0] == status and cause in answer[1]["error"], answer


def test_a_large_body_is_refused_before_it_is_sent_while_it_is_sent_and_without_a_length(server):
    answers = [
        server.ask(PREDICT, b"", **{"Content-Length": "9000000000"}),
        server.ask(PREDICT, b" " * 30_000_000, Connection="close"),
        server.ask(PREDICT, gzip.compress(b" " * 30_000_000), **{"Content-Encoding": "gzip"}),
        server.ask(PREDICT, iter([b" " * 100_000] * 30)),
    ]
    assert all(status == 413 and "--max_body_bytes" in answer["error"] for status, answer in answers)
    assert "not valid gzip" in server.ask(PREDICT, "{}", **{"Content-Encoding": "gzip"})[1]["error"]


@pytest.mark.slow
def test_a_full_server_lets_a_small_request_through_refuses_a_large_one_and_drops_those_of_clients_that_left(model_dir):
    large = json.dumps({"texts": ["the parcel is late " * 15] * 20_000})
    with running(model_dir, "--threads=1", "--max_texts=20000", "--max_queue=41000") as server:
        waiting = [server.begin("/tag", large) for _ in range(2)]
        wait_until(lambda: server.metric("queued_texts") > 30_000, server.process)
        assert server.ask("/tag", {"texts": ["ฉันเข้าสู่ระบบไม่ได้"]})[0] == 200
        refusal = server.begin("/tag", large).getresponse()
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1") and b"--max_queue" in refusal.read()
        for connection in waiting:
            connection.close()
        wait_until(lambda: server.metric("requests_total", status="499") == 2, server.process)
        assert (server.metric("queued_texts"), server.metric("answers_total")) == (0, 1)


@pytest.mark.slow
def test_stalled_uploads_hold_little_and_are_ended_also_after_sigterm_and_no_text_is_logged(model_dir):
    with running(model_dir, "--max_body_bytes=200000") as server:
        assert server.ask("/tag", {"texts": ["ฉันเข้าสู่ระบบไม่ได้"]})[0] == 200
        assert "in Thai script" in (warning := server.await_log("mean little")) and warning.isascii()
        stalled = [server.begin("/tag", b" " * 199_000, length=200_000) for _ in range(12)]
        wait_until(lambda: server.metric("requests_total", status="503") >= 4, server.process)
        assert server.ask("/tag", {"texts": TEXTS})[0] == 200
        server.process.terminate()
        statuses = [connection.getresponse().status for connection in stalled]
        assert set(statuses) == {408, 503} and statuses.count(408) <= 8
        server.process.wait()


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="Only Linux has the option.")
def test_a_client_that_stops_reading_is_dropped(monkeypatch):
    monkeypatch.setattr("core_tf.serving.http.server._SECONDS_UNREAD", 1)
    with (
        listening("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        connection.settimeout(60)
        with pytest.raises(TimeoutError) as raised:
            connection.sendall(bytes(50_000_000))
    assert raised.value.errno == errno.ETIMEDOUT  # The kernel's, and not this test's own limit.


@pytest.mark.slow
def test_it_follows_the_newest_version_that_is_whole(model_dir, tmp_path):
    folder = tmp_path / "tickets"
    for number in "12":
        shutil.copytree(model_dir / number, folder / number)
    (folder / "2" / "model.onnx").write_bytes(b"cut short")
    with running(folder) as server:
        assert server.version() == "1" and "model.onnx is missing or damaged" in server.log
        shutil.copy(model_dir / "2" / "model.onnx", folder / "2")
        wait_until(lambda: server.version() == "2", server.process)
        (folder / "3").mkdir()
        assert "Version 2 answers" in server.await_log("has no tagger.json")
        (folder / "2").rename(tmp_path / "withdrawn")
        wait_until(lambda: server.version() == "1", server.process)
        folder.rename(tmp_path / "gone")
        assert "Version 1 answers" in server.await_log("is not a folder")
        assert server.ask(PREDICT, {"instances": TEXTS})[0] == 200


def test_one_versions_folder_is_served_under_the_name_above_it(model_dir):
    with running(model_dir / "1") as server:
        assert server.version() == "1"


def test_a_port_in_use_and_a_folder_without_an_export_are_refused(model_dir, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", f"--model_dir={model_dir}", f"--port={taken.getsockname()[1]}")
    assert result.refused_with("in use", "--port")
    assert cli("serve", f"--model_dir={tmp_path}", "--port=0").refused_with("--to=onnx")


@pytest.mark.slow
def test_sixteen_clients_get_right_answers_through_new_versions_in_flat_memory(model_dir, tmp_path):
    texts = [*filter(None, TEXTS), *("the parcel is late " * words for words in range(1, 40, 3))]
    by_version = [OnnxPredictor(model_dir / version).predict(texts).scores for version in "12"]
    folder, ended = tmp_path / "tickets", threading.Event()
    shutil.copytree(model_dir / "1", folder / "1")
    answered_by = [[] for _ in range(16)]  # For each client and request, the index of the export that answered.

    def client(seed):
        generator = random.Random(seed)
        with server.connect() as connection:
            while not ended.wait(generator.uniform(0, 0.05)):
                rows = generator.choices(range(len(texts)), k=generator.choice([1, 1, 8]))
                connection.request("POST", PREDICT, json.dumps({"inputs": [texts[row] for row in rows]}))
                scores = json.load(connection.getresponse())["outputs"]["scores"]
                answered_by[seed].append([np.allclose(scores, own[rows], 0, 1e-6) for own in by_version].index(True))

    def memory_after_more_answers():
        counts = [len(own) + 15 for own in answered_by]
        wait_until(
            lambda: all(len(own) >= count or each.done() for own, count, each in zip(answered_by, counts, clients)),
            server.process,
        )
        return server.resident_megabytes()

    with running(folder) as server, ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(client, seed) for seed in range(16)]
        try:
            memory = [memory_after_more_answers()]
            for number in range(2, 7):  # int8 and float32 in turn.
                add_version(model_dir / str(2 - number % 2), folder / str(number))
                wait_until(lambda number=number: server.version() == str(number), server.process)
                memory.append(memory_after_more_answers())
        finally:
            ended.set()
        for each in clients:
            each.result()
    assert [np.count_nonzero(np.diff(own)) for own in answered_by] == [5] * 16
    assert memory[-1] < 1.15 * memory[2], memory  # By then, two versions have been in memory at once.
