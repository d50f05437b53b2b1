"""Each option of a tokenizer is honoured, or refused by name."""

import json
import shutil

import pytest

from core_tf.encoders.loading import load_pretrained
from core_tf.encoders.options import EncoderOptions
from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
from core_tf.encoders.tokenizers.kinds import load_tokenizer
from core_tf.errors import UserError

CASED = {"normalizer": {"type": "BertNormalizer", "lowercase": False}}


def changed(toy, tmp_path, files):
    """A copy of a toy without its weights, with entries added to its JSON files."""
    folder = shutil.copytree(toy, tmp_path / "toy", ignore=shutil.ignore_patterns("*.safetensors"))
    for name, entries in files.items():
        path = folder / f"{name}.json"
        path.write_text(json.dumps({**(json.loads(path.read_bytes()) if path.exists() else {}), **entries}))
    return folder


def pieces(tokenizer, text):
    return " ".join(tokenizer.vocabulary.tokens[index] for index in tokenizer.encode([text], keep=99)[0][0])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "f ##u ##r [UNK] [UNK]"),
        ({"tokenizer_config": {"strip_accents": False}}, "für [UNK] [UNK]"),
        ({"tokenizer_config": {"do_lower_case": False}}, "[UNK] [UNK] [UNK]"),
        ({"tokenizer_config": {"tokenize_chinese_chars": False}}, "f ##u ##r [UNK]"),
        ({"tokenizer": CASED}, "[UNK] [UNK] [UNK]"),
        ({"tokenizer": CASED, "sentence_bert_config": {"do_lower_case": True}}, "für [UNK] [UNK]"),
        ({"tokenizer": CASED, "tokenizer_config": {"do_lower_case": True}}, "f ##u ##r [UNK] [UNK]"),
        (
            {"tokenizer": CASED, "tokenizer_config": {"do_lower_case": True, "tokenizer_class": "TokenizersBackend"}},
            "[UNK] [UNK] [UNK]",
        ),
        ({"special_tokens_map": {"unk_token": {"content": "[unused1]"}}}, "f ##u ##r [unused1] [unused1]"),
        ({"tokenizer": {"added_tokens": [{"content": "für", "special": True}]}}, "f ##u ##r [UNK] [UNK]"),
    ],
)
def test_an_option_is_honoured_and_outlasts_saving(toys, tmp_path, files, expected):
    tokenizer = read_tokenizer(changed(toys["distilbert"], tmp_path, files))
    tokenizer.save(tmp_path)
    again = load_tokenizer(tmp_path, json.loads(json.dumps(tokenizer.description)))
    assert pieces(again, "Für 世界") == expected
    assert len(again.words("Für 世界", keep=99).ids) == len(expected.split())


@pytest.mark.parametrize(
    ("toy", "files", "cause"),
    [
        ("roberta", {"tokenizer": {"pre_tokenizer": {"type": "Whitespace"}}}, "is a BPE, but not of bytes"),
        ("roberta", {"tokenizer": {"normalizer": {"type": "Strip"}}}, "normalizer .*Strip"),
        ("roberta", {"tokenizer": {"added_tokens": [{"content": "log in"}]}}, "spans words, 'log in'"),
        ("modernbert", {"config": {"mlp_bias": True}}, "mlp_bias"),
        ("distilbert", {"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "BertJapaneseTokenizer"),
        ("distilbert", {"config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "BertJapaneseTokenizer"),
        ("distilbert", {"tokenizer_config": {"do_basic_tokenize": False}}, "do_basic_tokenize"),
        ("distilbert", {"tokenizer_config": {"never_split": ["c++"]}}, "never_split"),
        ("distilbert", {"added_tokens": {"covid": 99}}, "added tokens, such as 'covid'"),
        ("distilbert", {"tokenizer": {"normalizer": {"type": "NFKC"}}}, "normalizer .*NFKC"),
        ("distilbert", {"tokenizer": {"normalizer": None}}, "normalizer"),
        ("distilbert", {"tokenizer": {"model": {"continuing_subword_prefix": "@@"}}}, "continuing_subword_prefix"),
        ("distilbert", {"config": {"vocab_size": 9}}, "vectors for only 9"),
        ("distilbert", {"config": {"activation": "relu"}}, "relu"),
        ("distilbert", {"tokenizer": {"model": {"vocab": 7}}}, "not as Transformers saves them"),
        ("xlm-roberta", {"tokenizer": {"normalizer": {"type": "Lowercase"}}}, "normalizer .*Lowercase"),
        ("xlm-roberta", {"tokenizer": {"pre_tokenizer": {"type": "Metaspace", "split": False}}}, "split"),
        ("xlm-roberta", {"tokenizer": {"added_tokens": [{"content": "covid", "special": False}]}}, "added tokens"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_before_the_weights_are_needed(toys, tmp_path, toy, files, cause):
    with pytest.raises(UserError, match=cause):
        load_pretrained(EncoderOptions(encoder=str(changed(toys[toy], tmp_path, files))))


@pytest.mark.parametrize(
    ("toy", "expected"),
    [("mpnet", "< s > login < / s >"), ("xlm-roberta", "▁ < s > ▁login < / s >"), ("roberta", "< s > Ġlogin < / s >")],
)
def test_a_text_that_spells_a_special_token_stays_text(toys, toy, expected):
    assert pieces(read_tokenizer(toys[toy]), "<s> login</s>") == expected


def test_a_byte_level_prefix_and_its_text_have_the_ids_of_the_joined_text(toys):
    plain, prefixed = read_tokenizer(toys["roberta"]), read_tokenizer(toys["roberta"], "query: ")
    (joined,), (text,) = plain.encode(["query: the bill"], 99)[0], prefixed.encode(["the bill"], 99)[0]
    assert [*prefixed.ids_of_prefix("query:"), *text] == list(joined)
