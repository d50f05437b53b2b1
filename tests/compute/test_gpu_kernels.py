"""Every op that computes on floats, in the paper's recipe and in those of the package, has a GPU kernel.

An op that has none runs on the CPU without a word, and its tensors cross the bus at every step. TensorFlow lists
kernels without a GPU.
"""

import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import kernels, op_def_registry

from core_tf.nn import ops
from tests.support import ROOT, TICKETS, cli

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This TensorFlow has no GPU kernels.")


def nodes_of(function):
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for body in graph.library.function for node in body.node_def)]


def types_of(node):
    """The node's type attributes. A GraphDef may leave out one that has its default value."""
    attributes = [attribute for attribute in op_def_registry.get(node.op).attr if attribute.type == "type"]
    return {each.name: node.attr.get(each.name, each.default_value).type for each in attributes}


def has_gpu_kernel(op, types):
    return any(
        kernel.device_type in ("GPU", "DEFAULT")
        and all(types[rule.name] in rule.allowed_values.list.type for rule in kernel.constraint if rule.name in types)
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
    )


def float_ops(functions):
    """Whether each op has a GPU kernel, by its name and types, such as `Cast(float32, float16)`."""
    found = {}
    for node in (node for function in functions for node in nodes_of(function)):
        dtypes = [tf.as_dtype(number) for number in types_of(node).values() if number]
        name = f"{node.op}({', '.join(dtype.name for dtype in dtypes)})"
        if name not in found and any(dtype.is_floating for dtype in dtypes):
            found[name] = has_gpu_kernel(node.op, types_of(node))
    return found


def test_the_check_tells_ops_and_types_apart():
    @tf.function
    def function():
        return (
            tf.raw_ops.NthElement(input=[1.0], n=0),
            tf.math.igamma([1.0], [1.0]),
            tf.linalg.det(tf.eye(2, dtype="half")),
        )

    found = float_ops([function.get_concrete_function()])
    assert found["Igamma(float32)"] and not found["NthElement(float32)"] and not found["MatrixDeterminant(float16)"]


PAPER = f"--flagfile={ROOT / 'experiments' / 'aapd.flags'}"
RUNS = {
    "the paper's Hub graph": ("hub_folder", (PAPER,), "float32"),
    "the paper on a V100": ("toy_bert", (PAPER,), "float16"),
    "few rows": ("toy_bert", ("--recipe=english", "--folds=2"), "float16"),
    "many rows": ("toy_bert", ("--recipe=english", "--few_rows=0"), "bfloat16"),
    "many labels": ("toy_bert", ("--recipe=english", "--few_rows=0", "--many_labels=2", f"--val={TICKETS}"), "float16"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "flags", "dtype"), RUNS.values(), ids=RUNS)
def test_training_and_prediction_can_stay_on_the_gpu(request, tmp_path, monkeypatch, encoder, flags, dtype):
    recipe = (*flags, f"--encoder={request.getfixturevalue(encoder)}", f"--precision={dtype}")
    traced, trace = [], Function.get_concrete_function

    def recording(*arguments, **options):
        traced.append(trace(*arguments, **options))
        return traced[-1]

    monkeypatch.setattr(Function, "get_concrete_function", recording)
    monkeypatch.setattr(ops, "_has_onednn_layer_norm", lambda: False)  # As when there is a GPU.
    brief = ("--max_steps=1", "--batch_size=2", "--max_length=32")
    result = cli("train", *recipe, *brief, f"--train={TICKETS}", f"--run_dir={tmp_path}")
    assert result.code == 0, result.err
    if PAPER not in flags:  # Only the published model has the blend.
        assert cli("evaluate", f"--run_dir={tmp_path}", f"--data={TICKETS}", f"--precision={dtype}").code == 0

    found = float_ops(traced)
    assert {f"BatchMatMulV2({dtype})", "ResourceApplyAdam(float32)"} <= set(found)
    assert "Conv2DBackpropFilter(float32)" in found or PAPER not in flags  # CORE's.
    assert "Log(float32)" in found or "--folds=2" not in flags  # The blend's. One step on many rows earns none.
    assert any(b"forward" in function.name for function in traced)
    assert [name for name, has_kernel in found.items() if not has_kernel] == []
