"""How the server shares out its scoring, and how it reads a record. Neither needs a model."""

import asyncio
import random

import numpy as np
import pytest

from core_tf.answers.predictor import Scores
from core_tf.data.reading.options import Schema
from core_tf.errors import UserError
from core_tf.serving.http.tag_json import record_text
from core_tf.serving.http.turns import Busy, Turns


class Measuring:
    """Scores a text by its length, and keeps each slice."""

    threads, kept_tokens = 1, 100

    def __init__(self, offset=0):
        self.offset, self.slices = offset, []

    def scores(self, texts):
        self.slices.append(texts)
        if "fails" in texts:
            raise MemoryError
        return Scores(np.array([[len(text) + self.offset] for text in texts]))


def together(turns, *requests):
    async def ask():
        return await asyncio.gather(*(turns.scores(*request) for request in requests), return_exceptions=True)

    return asyncio.run(ask())


def test_each_request_gets_its_own_scores_in_order_from_its_own_version():
    generator, versions = random.Random(0), (Measuring(), Measuring(offset=1000))
    requests = [
        (generator.choice(versions), ["x" * generator.randrange(600) for _ in range(generator.choice([1, 3, 80]))])
        for _ in range(40)
    ]
    for (version, texts), scores in zip(requests, together(Turns(10_000), *requests)):
        assert scores.probabilities[:, 0].tolist() == [len(text) + version.offset for text in texts]


def test_small_requests_share_the_first_slice_with_large_ones_that_came_before():
    model = Measuring()
    together(Turns(10_000), *[(model, ["long " * 50] * 300)] * 4, (model, ["one"]), (model, ["two"]))
    assert any({"one", "two"} <= set(texts) for texts in model.slices[:2]) and max(map(len, model.slices)) < 12


def test_a_request_beyond_the_queue_is_refused_unless_nothing_waits():
    first, second = together(Turns(5), (Measuring(), ["a"] * 9), (Measuring(), ["a"]))
    assert len(first.probabilities) == 9 and isinstance(second, Busy)


def test_a_failed_slice_ends_its_requests_and_no_others():
    failed, other = together(Turns(10_000), (Measuring(), ["fails", *["long " * 50] * 99]), (Measuring(), ["a"]))
    assert isinstance(failed, MemoryError) and other.probabilities.tolist() == [[1]]


@pytest.mark.parametrize(
    ("reading", "record", "text"),
    [
        ({}, {"text": " a\r\nb ", "id": 1}, "a\nb"),
        ({"text_columns": ("title", "body")}, {"body": "b", "title": "a"}, "a\nb"),
        ({"text_columns": ("title", "body")}, {"title": None, "body": ["a", 7]}, "a\n7"),
        ({"text_columns": ("title", "body")}, {"title": "a", "bdy": "b"}, None),
        ({"text_columns": ("title", "body")}, {"title": "a", "body": {"html": "b"}}, None),
        ({"text_columns": ("fields.summary",)}, {"fields": {"summary": "a"}}, "a"),
        ({"text_path": "turns[].said"}, {"turns": [{"said": "a"}, {"said": "b"}]}, "a\nb"),
        ({"text_path": "turns[].said"}, {"text": "a"}, None),
        ({"text_path": "[title, body]"}, {"text": "a"}, None),
        ({}, 7, None),
    ],
)
def test_a_record_gives_the_text_that_training_read_or_is_refused(reading, record, text):
    if text:
        assert record_text(record, Schema(**reading), "texts[0]") == text
    else:
        with pytest.raises(UserError, match="what training read"):
            record_text(record, Schema(**reading), "texts[0]")
