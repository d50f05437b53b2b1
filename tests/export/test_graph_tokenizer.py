"""A SavedModel's tokenizer gives the ids that the run's gives."""

import gc
import json
import os
import random
import subprocess
import sys
import unicodedata

import pytest
import tensorflow as tf

from core_tf.encoders.sources import download, hugging_face
from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
from core_tf.encoders.tokenizers.kinds import WordRules, wordpiece
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.export.graph_tokenizer import GraphTokenizer
from tests.encoders import awkward
from tests.encoders.toys import write_toy
from tests.support import ROOT, TEXTS

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FORMS = (str, str.upper, lambda text: unicodedata.normalize("NFD", text))
VARIANTS = [form(text) for text in awkward.TEXTS for form in FORMS] + [
    "half \ud83d pair",
    "ALLOWEDDDDD chatzzzz",
    "é word " * 40_000,
]


def assert_same_ids(tokenizer, texts):
    in_graph = GraphTokenizer(tokenizer)
    tf.random.set_seed(0)  # As another fit in the process would. It clears TensorFlow's kernels.
    ids = in_graph(tf.constant([text.encode(errors="surrogatepass") for text in texts])).to_list()
    expected, _ = tokenizer.encode(texts, keep=sys.maxsize)
    assert [text for text, row, wanted in zip(texts, ids, expected) if row != wanted.tolist()] == []


@pytest.mark.parametrize("rules", [(True, True, True), (False, False, True), (True, False, False)])
def test_word_pieces_are_the_runs(vocabulary, rules):
    generator, characters = random.Random(0), "".join(awkward.TEXTS)
    jumbles = ["".join(generator.choices(characters, k=8)) for _ in range(1000)]
    assert_same_ids(wordpiece(vocabulary, WordRules(*rules)), VARIANTS + jumbles)


def test_unigrams_are_the_runs_and_a_special_token_stays_text(tmp_path):
    texts = ["refund <s> für</s>  <unk> parcel", "", "unknown ☃☃ x", *TEXTS]
    assert_same_ids(read_tokenizer(write_toy(tmp_path, "xlm-roberta")), texts)


@pytest.mark.slow
def test_multilingual_unigrams_are_the_runs():
    assert_same_ids(read_tokenizer(download.hugging_face_folder(MULTILINGUAL, hugging_face.DESCRIBING_FILES)), VARIANTS)


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["tr_TR.UTF-8", "lt_LT.UTF-8"])
def test_every_capital_is_lowered_alike_in_a_locale_with_rules_of_its_own(locale):
    program = """
import json, sys, tensorflow as tf
from core_tf.export.graph_tokenizer import _lower
text = tf.constant(json.load(sys.stdin))
print(json.dumps([lowered.numpy().decode() for lowered in (_lower(text), tf.strings.lower(text, encoding="utf-8"))]))
"""
    capitals = [chr(code) for code in range(0x1000) if chr(code).isupper()]
    text = " ".join(f"{capital} {capital}\u0307 {capital}\u0301" for capital in capitals)
    variables = os.environ | {"LC_ALL": locale}
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=json.dumps(text).encode(), cwd=ROOT, env=variables
    )
    lowered, by_locale = json.loads(output)
    assert lowered == text.lower() != by_locale


def test_its_table_is_freed_with_it():
    tokenizer = GraphTokenizer(wordpiece(Vocabulary(("[UNK]", "a")), WordRules(lower_case=True, strip_accents=True)))
    assert tokenizer(tf.constant(["a"])).to_list() == [[1]]
    table = tokenizer._model._table
    del tokenizer
    gc.collect()
    with pytest.raises(tf.errors.NotFoundError):
        table.size()
