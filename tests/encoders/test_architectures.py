"""BERT's relatives, as toy checkpoints, from their states to their exports."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

from core_tf.encoders.encoder import INPUT_NAMES
from core_tf.encoders.loading import load_pretrained
from core_tf.models.options import ModelOptions
from core_tf.nn import ops
from core_tf.runs import tensors
from tests.encoders import awkward
from tests.encoders.toys import IDS, POSITIONS, STATES, TOKENS
from tests.support import TICKETS, cli, network, score_matrix, write_texts

TEXTS = ["refund für <s> parcel, charged", "", "Login 世界 [SEP]"]
# From Transformers on PyTorch: ids, and the start of the first text's first and last state.
MINILM_IDS = {
    "Die Überweisung fehlt.": [622, 16089, 33824, 1619, 142934, 5],
    "我的订单还没有到": [6, 6688, 152846, 74761, 789],
    "ฉันเข้าสู่ระบบไม่ได้": [59334, 110432, 13687, 12707],
    "ok 😀🫠🫠": [3664, 21119, 3],
    "½ ﬁne\xa0Ｆｕｌｌ\u200b  x\x85y": [78660, 5885, 9312, 1022, 113],
    "<s> [SEP]</s>": [4426, 7, 2740, 378, 294, 21290, 268, 42946, 7, 2740],
    "wait!!!!!!! 1000000000": [40485, 91956, 4382, 197094],
    "": [],
}
MINILM_STATES = [[0.080058, 0.066498, 0.088081, -0.071906], [0.080014, 0.066533, 0.088113, -0.071896]]


def encoder_inputs(ids, padding=0, second_segment_from=1000):
    positions = np.arange(len(ids) + padding)
    values = [*ids, *[1] * padding], positions < len(ids), positions >= second_segment_from
    return {name: np.array([value], np.int32) for name, value in zip(INPUT_NAMES, values)}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("model_type", STATES)
def test_states_equal_those_of_transformers(toys, model_type, training):
    encoder = load_pretrained(ModelOptions(encoder=str(toys[model_type]), encoder_dropout=0, attention_dropout=1e-9))
    inputs = encoder_inputs(IDS, padding=3, second_segment_from=100)  # None of these has a second segment.
    states = tf.function(encoder.layer, autograph=False)(inputs, training=training)["sequence_output"]
    np.testing.assert_allclose(states.numpy()[0, [0, len(IDS) - 1], :4], STATES[model_type], atol=1e-5)
    assert encoder.max_positions == (POSITIONS if model_type in ("distilbert", "modernbert") else POSITIONS - 2)


@pytest.mark.parametrize(
    ("model_type", "flags"),
    [("distilbert", ()), ("mpnet", ("--precision=bfloat16",)), ("xlm-roberta", ("--freeze_word_table",))],
)
@pytest.mark.slow
def test_core_trains_explains_and_exports_without_the_encoders_folder(toys, tmp_path, model_type, flags):
    source, run = shutil.copytree(toys[model_type], tmp_path / "toy"), f"--run_dir={tmp_path / 'run'}"
    pretrained = load_pretrained(ModelOptions(encoder=str(source)))
    command = ("train", f"--train={TICKETS}", run, f"--encoder={source}", "--max_length=64", "--weight_decay=0", *flags)
    assert cli(*command, "--max_steps=3", "--learning_rate=0.01").json["best"]["step"] == 3
    shutil.rmtree(source)

    stored = tensors.read_values(tmp_path / "run" / "best.safetensors")
    unchanged = {name for name, w in pretrained.weights.items() if name in stored and np.array_equal(stored[name], w)}
    assert unchanged <= {"pooler_transform/kernel", "pooler_transform/bias"}
    assert ("relative_positions/bias" in stored) == (model_type == "mpnet")

    row = cli("explain", run, f"--text={TEXTS[0]}", "--json").json
    assert row["words"] == ["refund", "für", "<", "s", ">", "parcel", ",", "charged"]
    for evidence in row["labels"].values():
        assert evidence["bias"] + sum(evidence["weights"]) == pytest.approx(evidence["logit"], abs=1e-4)

    expected = score_matrix(cli("predict", run, f"--data={write_texts(tmp_path / 't.jsonl', TEXTS)}").rows)
    assert cli("export", run, f"--export_dir={tmp_path / 'export'}").code == 0
    shutil.rmtree(tmp_path / "run")
    export = (tmp_path / "export" / "1").rename(tmp_path / "moved")
    assert b"BatchNorm" not in (export / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(str(export))
    scores = served.signatures["serving_default"](text=tf.constant(TEXTS))["scores"]
    np.testing.assert_allclose(scores, expected, atol=1e-5)

    rows = tf.ragged.constant([row.tolist() for row in pretrained.tokenizer.encode(TEXTS, 999)[0]], tf.int32)
    ids = rows.to_tensor(default_value=0 if model_type == "distilbert" else 1)
    np.testing.assert_allclose(served.signatures["from_token_ids"](token_ids=ids)["scores"], expected, atol=1e-5)
    (asset,) = (export / "assets.extra").iterdir()
    if model_type == "xlm-roberta":
        assert [token for token, _ in json.loads(asset.read_bytes())["model"]["vocab"]] == TOKENS[model_type]
    else:
        assert asset.read_text(encoding="utf-8").split() == TOKENS[model_type]


def test_attention_in_pieces_has_the_results_and_the_gradients_of_the_whole(monkeypatch):
    monkeypatch.setattr(ops, "_QUERIES_AT_ONCE", 4)
    *inputs, upstream = (tf.random.stateless_normal([2, 3, 10, 4], [seed, 0]) for seed in range(4))
    bias, results = tf.constant([[0.0] * 10, [0.0] * 6 + [-1e4] * 4])[:, None, None], []
    for attend in (ops.attention_in_pieces, lambda q, k, v, bias: ops.attention_weights(q, k, bias) @ v):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            context = attend(*inputs, bias=bias)
        results.append([context, *tape.gradient(context, inputs, upstream)])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_label_token_sees_the_start_of_a_long_text_through_the_global_layers(toys):
    built = network(encoder=str(toys["modernbert"]), max_length=160)
    joined = built.sequence.join(tf.constant([IDS, [99, *IDS[1:]]]), tf.constant([len(IDS)] * 2))
    first, second = tf.gather(built.encode(joined).states, joined.label_positions, batch_dims=1)
    assert np.abs(first - second).max(axis=1).min() > 1e-4


@pytest.mark.parametrize(("flag", "words"), [(None, "login"), ("refund parcel ", "refund parcel"), ("", "")])
def test_the_prefix_is_read_before_the_text_and_is_no_part_of_it(toys, tmp_path, flag, words):
    folder = shutil.copytree(toys["distilbert"], tmp_path / "toy")
    prompts = {"prompts": {"query": "login ", "passage": "für "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    built, plain = (
        network(encoder=str(folder), model="bert_mean", text_prefix=flag),
        network(encoder=str(toys["distilbert"]), model="bert_mean"),
    )
    prefix = [TOKENS["distilbert"].index(word) for word in words.split()]

    def states(own, ids):
        return own.encode(own.sequence.join(tf.constant([ids]), tf.constant([len(ids)]))).states[0]

    np.testing.assert_allclose(
        states(built, IDS[:5])[1:], states(plain, prefix + IDS[:5])[1 + len(prefix) :], atol=1e-5
    )
    assert built.sequence.max_text_tokens == plain.sequence.max_text_tokens - len(prefix)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_modernbert_trains_on_two_replicas_explains_and_exports(toys, tmp_path, monkeypatch):
    source, run = shutil.copytree(toys["modernbert"], tmp_path / "toy"), f"--run_dir={tmp_path / 'run'}"
    pretrained, texts = load_pretrained(ModelOptions(encoder=str(source))), [*TEXTS, "login  für " * 20]
    command = ("train", f"--train={TICKETS}", run, f"--encoder={source}", "--max_length=160", "--text_prefix=q: ")
    with monkeypatch.context() as patched:
        patched.setenv("CORE_TF_CPU_REPLICAS", "2")
        assert cli(*command, "--max_steps=3", "--precision=bfloat16", "--weight_decay=0").json["best"]["step"] == 3
    shutil.rmtree(source)
    stored = tensors.read_values(tmp_path / "run" / "best.safetensors")
    assert not any(np.array_equal(stored[name], weight) for name, weight in pretrained.weights.items())

    row = cli("explain", run, f"--text={TEXTS[0]}", "--json").json
    assert row["words"] == ["refund", "für", "<", "s", ">", "parcel", ",", "charged"]
    for evidence in row["labels"].values():
        assert evidence["bias"] + sum(evidence["weights"]) == pytest.approx(evidence["logit"], abs=1e-4)

    data = f"--data={write_texts(tmp_path / 't.jsonl', texts)}"
    expected = score_matrix(cli("predict", run, data).rows)
    assert "no byte-level BPE" in cli("export", run, f"--export_dir={tmp_path / 'saved'}").err
    (name, signature), *others = tf.saved_model.load(tmp_path / "saved" / "1").signatures.items()
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "saved" / "1" / "assets.extra" / "tokenizer.json"))
    ids = tf.ragged.constant([tokenizer.encode(text.strip()).ids for text in texts], tf.int32)
    scores = signature(token_ids=ids.to_tensor(tokenizer.token_to_id("[PAD]")))["scores"]
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    assert (name, others) == ("from_token_ids", [])

    assert cli("export", run, f"--export_dir={tmp_path / 'onnx'}", "--to=onnx", "--int8").code == 0
    np.testing.assert_allclose(
        score_matrix(cli("predict", f"--model_dir={tmp_path / 'onnx'}", data).rows), expected, atol=0.02
    )


@pytest.mark.slow
def test_multilingual_minilm_gives_the_ids_and_states_of_transformers():
    encoder = load_pretrained(ModelOptions(encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"))
    ids, _ = encoder.tokenizer.encode(list(MINILM_IDS), keep=100)
    assert [row.tolist() for row in ids] == list(MINILM_IDS.values())
    states = encoder.layer(encoder_inputs([0, *ids[0], 2]))
    np.testing.assert_allclose(states["sequence_output"].numpy()[0, [0, -1], :4], MINILM_STATES, atol=1e-4)

    for text, expected in {
        "Ｆｕｌｌ ﬁne, Überweisungsgebühr…": ["Ｆｕｌｌ", "ﬁne", ",", "Überweisungsgebühr", "…"],
        "ฉันเข้าสู่ระบบไม่ได้ 😀": ["ฉัน", "เข้าสู่", "ระบบ", "ไม่ได้", "😀"],
    }.items():
        assert [text[start:end] for start, end in encoder.tokenizer.words(text, keep=100).spans] == expected
    assert encoder.coverage.unreadable(awkward.TEXTS) == []
