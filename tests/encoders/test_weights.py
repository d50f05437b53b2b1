import pytest

from core_tf.encoders.weights import depth
from core_tf.errors import UserError


def test_layer_wise_factors_for_bert_base():
    expected = {
        "pooler_transform/bias": 1,
        "transformer/layer_11/output/kernel": 0.64,
        "transformer/layer_10/output/kernel": 0.512,
        "transformer/layer_1/output/kernel": 0.069,
        "transformer/layer_0/output/kernel": 0.055,
        "embeddings/layer_norm/gamma": 0.044,
        "word_embeddings/embeddings": 0.044,
    }
    assert {name: 0.8 ** depth(name, 12) for name in expected} == pytest.approx(expected, abs=5e-4)


def test_a_weight_without_a_depth_is_an_error():
    with pytest.raises(UserError, match="adapter/kernel"):
        depth("adapter/kernel", 12)
