"""The ids and the words of a text."""

import os
import random
import subprocess
import sys

import pytest

from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
from core_tf.encoders.tokenizers.coverage import Coverage
from core_tf.encoders.tokenizers.kinds import WordRules, count_words, load_tokenizer, wordpiece
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.errors import UserError
from tests.encoders import awkward
from tests.encoders.toys import BYTE_PIECES
from tests.support import ROOT

# From Hugging Face's tokenizer for the uncased vocabulary.
REFERENCE = {
    "a\x97b soft\xadhyphen": [11113, 3730, 10536, 8458, 2368],
    "naïve Straße İstanbul": [15743, 2358, 27807, 9960],
    "你好 世界abc 😀 ok": [100, 100, 1745, 100, 5925, 100, 7929],
    "½ … ﬁne “quoted”—dash": [1092, 1529, 1984, 2638, 1523, 9339, 1524, 1517, 11454],
    "x" * 101 + " " + "é" * 60: [100, 25212] + [4402] * 29,
    "tab\there\xa0nbsp\u2028line \u200bzero\x00": [21628, 2182, 1050, 5910, 2361, 2240, 5717],
    "[SEP] and [unused3]": [1031, 19802, 1033, 1998, 1031, 15171, 2509, 1033],
    "don't pay $5.99+tax": [2123, 1005, 1056, 3477, 1002, 1019, 1012, 5585, 1009, 4171],
    "привет Ёлка": [1194, 16856, 10325, 25529, 15290, 22919, 1185, 29436, 28598],
    "": [],
}


@pytest.fixture(scope="module")
def tokenizer(vocabulary):
    return wordpiece(vocabulary, WordRules(lower_case=True, strip_accents=True))


def ids(tokenizer, texts):
    return [row.tolist() for row in tokenizer.encode(texts, keep=1000)[0]]


def test_ids_equal_reference_berts(tokenizer):
    assert ids(tokenizer, list(REFERENCE)) == list(REFERENCE.values())


def test_a_cased_vocabulary_keeps_case_and_accents():
    cased = wordpiece(Vocabulary(("[PAD]", "[UNK]", "Café", "cafe")), WordRules(lower_case=False, strip_accents=False))
    assert ids(cased, ["Café cafe CAFE"]) == [[2, 3, 1]]


def test_counts_the_texts_that_it_cuts(tokenizer):
    rows, cut = tokenizer.encode(["one two three", "one two", "lone \ud800surrogate"], keep=2)
    assert [len(row) for row in rows] == [2, 2, 2]
    assert cut == 2


@pytest.fixture(scope="module", params=["wordpiece", "xlm-roberta", "modernbert"])
def either(request, tokenizer, toys):
    return tokenizer if request.param == "wordpiece" else read_tokenizer(toys[request.param])


def test_words_hold_the_pieces_of_the_whole_text_in_order(either):
    chance = random.Random(0)
    alphabet = ["refund", "für", *"ab.<世界😀ั\u0301▁#\x00\x0b\ud800", *"  \n\xa0\x85\u2009"]
    for _ in range(200):
        text = "".join(chance.choices(alphabet, k=chance.randrange(30)))
        words = either.words(text, keep=20)
        assert words.ids.tolist() == either.encode([text], keep=20)[0][0].tolist()
        assert sorted(set(words.word_of_piece)) == list(range(len(words.spans)))
        edges = [edge for span in words.spans for edge in span]
        assert edges == sorted(edges) and all(edge <= len(text) for edge in edges)


def test_words_keep_their_spelling_and_one_that_is_cut_is_whole(either):
    text = "cafe\u0301,\nrefunded  parcel."
    assert [text[start:end] for start, end in either.words(text, 99).spans] == [
        *("cafe\u0301", ",", "refunded", "parcel", ".")
    ]
    assert either.words("unrefundable parcel", keep=1).spans == [(0, 12)]


def test_an_exports_file_gives_the_same_ids(either, tmp_path):
    (tmp_path / "tokenizer.json").write_text(either.definition, encoding="utf-8")
    exported = Tokenizer.from_file(tmp_path / "tokenizer.json", either.vocabulary.unk_id)
    assert ids(exported, awkward.TEXTS) == ids(either, awkward.TEXTS)
    assert exported.vocabulary.unk_id == either.vocabulary.unk_id


def test_a_byte_level_bpe_gives_word_by_word_the_ids_of_the_whole_text(toys):
    tokenizer, chance = read_tokenizer(toys["modernbert"]), random.Random(0)
    alphabet = ["login", "für", "'s", "[unused0]", "[SEP]", *"a1.世\u0301\x1f", *"    \n\t\xa0\x85"]
    texts = [*awkward.TEXTS, *("".join(chance.choices(alphabet, k=chance.randrange(20))) for _ in range(300))]
    rows = [row.tolist() for row in tokenizer.encode(texts, keep=999)[0]]
    assert rows == [tokenizer.backend.encode(text).ids for text in texts]
    added = {tokenizer.vocabulary.tokens[index] for row in rows for index in row} - set(BYTE_PIECES)
    assert added == {"   "}  # No text spells a special or an unused token.
    assert Coverage(tokenizer, whole_words=False).unreadable(["für login", "ฉันเข้าสู่ระบบ"]) == ["ฉันเข้าสู่ระบบ"]


def test_a_damaged_file_is_named(toys, tmp_path):
    tokenizer = read_tokenizer(toys["xlm-roberta"])
    content = tokenizer.files["tokenizer.json"].replace(b'charsmap": ""', b'charsmap": "?"')
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(UserError, match="tokenizer.json is damaged"):
        load_tokenizer(tmp_path, tokenizer.description)


def test_words_are_counted_in_the_order_in_which_they_appear():
    counts = count_words(["B a,b", f"{'x' * 101} 世界\tÄ a,b"], WordRules(lower_case=True, strip_accents=False))
    assert list(counts.items()) == [("b", 3), ("a", 2), (",", 2), ("[UNK]", 1), ("世", 1), ("界", 1), ("ä", 1)]


def test_it_needs_no_tensorflow_and_works_after_a_fork_in_a_turkish_locale():
    program = """
import multiprocessing, sys
from core_tf.encoders.tokenizers.kinds import Vocabulary, WordRules, wordpiece
tokenizer = wordpiece(Vocabulary(("[UNK]", "invoice")), WordRules(True, True))
def total(count):
    return int(sum(tokenizer.encode([f"Invoice {n}" for n in range(count)], keep=1)[0])[0])
total(500)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(total, [500]), "tensorflow" in sys.modules)
"""
    variables = os.environ | {"LC_ALL": "tr_TR.UTF-8", "TOKENIZERS_PARALLELISM": "true"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=ROOT, env=variables, timeout=60)
    assert (done.stdout, done.stderr) == (b"500 False\n", b"")
