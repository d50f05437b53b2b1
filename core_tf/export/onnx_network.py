"""A network as one ONNX graph: its sequence, head and blend converted from TensorFlow, around a fused encoder."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper

from core_tf.encoders.encoder import INPUT_NAMES
from core_tf.encoders.loading import with_fast_blocks
from core_tf.limits import usable_cores
from core_tf.models.head import Encoded, Tensors
from core_tf.models.network import Network
from core_tf.nn.onnx_builder import OPSET, RUNTIME_DOMAIN, Graph
from core_tf.serving.format import GRAPH_INPUT, GRAPH_OUTPUT, GRAPH_SHORTLIST
from core_tf.serving.predictor import open_session

_IR_VERSION = 8  # That of the opset. The library's default may be too new for the runtime.
_SWITCHES = "switches"


class OnnxNetwork:
    """Makes graphs from `text_ids`, `[batch, tokens]`, to `scores`, `[batch, labels]`. No row has padding.

    With a shortlist, the scores are those of the labels in a second output.
    """

    def __init__(self, network: Network) -> None:
        self._network, self._encoder = network, with_fast_blocks(network.encoder)
        self._around_encoder, self._tables = _convert_all_but_encoder(network)

    def write(self, path: Path, int8: bool, in_float32: Collection[int] = ()) -> None:
        """Writes the graph of an export. The other arguments are those of `Graph`."""
        shape: list[str | int] = ["batch", self._network.shortlist_size or len(self._network.labels)]
        outputs = [helper.make_tensor_value_info(GRAPH_OUTPUT, onnx.TensorProto.FLOAT, shape)]
        if self._network.shortlist_size:
            outputs.append(helper.make_tensor_value_info(GRAPH_SHORTLIST, onnx.TensorProto.INT32, shape))
        with path.open("wb") as file:
            file.writelines(self._serialized(Graph("encoder", int8, in_float32), [], outputs))

    def rounding_errors(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        """Measures, for each product, the squared error of the encoder's last states when it alone is in int8.

        A product's own error says little: what harms RoBERTa most is a small one that later layers blow up.
        """
        encoder = Graph("encoder", int8=True, switches=_SWITCHES)
        inputs = [helper.make_tensor_value_info(_SWITCHES, onnx.TensorProto.BOOL, [None])]
        outputs = [helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, None)]
        session = open_session(b"".join(self._serialized(encoder, inputs, outputs)), usable_cores())

        def states(switches: np.ndarray) -> np.ndarray:
            inputs = ({GRAPH_INPUT: row[None], _SWITCHES: switches} for row in rows)
            return np.concatenate([session.run(None, own)[0][0] for own in inputs])

        exact = states(np.zeros(encoder.product_count, bool))
        return np.array([np.mean((states(one) - exact) ** 2) for one in np.eye(encoder.product_count, dtype=bool)])

    def _serialized(
        self, encoder: Graph, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> Iterator[bytes]:
        """Yields the file in parts, which protobuf reads as one message. So one weight at a time is copied."""
        around = self._around_encoder
        lengths = "lengths" if self._network.sequence.fixed_length else None  # Such a sequence is padded in the graph.
        nodes = self._encoder.config.of_family("onnx").NODES(self._encoder, encoder)
        results = nodes(INPUT_NAMES[0], INPUT_NAMES[2], lengths)
        links = [helper.make_node("Identity", [result], [name]) for result, name in zip(results, ("states", "pooled"))]
        graph = helper.make_graph(
            _in_order([*around.node, *encoder.nodes, *links], [output.name for output in outputs]),
            self._network.model.name,
            [helper.make_tensor_value_info(GRAPH_INPUT, onnx.TensorProto.INT32, ["batch", "tokens"]), *inputs],
            outputs,
        )
        used = {name for node in graph.node for name in node.input}
        graph.initializer.extend(each for each in around.initializer if each.name in used)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="core-tf")
        yield model.SerializeToString()
        for name, value in {**encoder.constants, **self._tables}.items():
            if name in used:
                part, array = onnx.ModelProto(), np.asarray(value)
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                part.graph.initializer.add(name=name, dims=array.shape, data_type=kind).raw_data = array.tobytes()
                del array
                yield part.SerializeToString()


def _convert_all_but_encoder(network: Network) -> tuple[onnx.GraphProto, dict[str, tf.Variable]]:
    """Converts `Network.__call__` with a gap: the encoder's inputs are outputs, and its outputs are inputs.

    The network's tables pass as inputs too, since tf2onnx would copy them dozens of times. They are given by name.
    """
    places = network.tables()
    tables = [namespace[key] for namespace, key in places]

    def put(values: Sequence[Any]) -> None:
        for (namespace, key), value in zip(places, values):
            namespace[key] = value

    def around_encoder(text_ids: tf.Tensor, states: tf.Tensor, pooled: tf.Tensor, *stand_ins: tf.Tensor) -> Tensors:
        put(stand_ins)
        lengths = tf.fill(tf.shape(text_ids)[:1], tf.shape(text_ids)[1])
        sequence = network.sequence.join(*network.encoder_text(text_ids, lengths))
        encoded = Encoded(sequence, network.sequence.without_prefix(states), pooled)
        outputs = network.blended(network.head(encoded, training=False), text_ids, lengths)
        shortlist = {GRAPH_SHORTLIST: outputs["shortlist"]} if network.shortlist_size else {}
        for_encoder = network.sequence.encoder_inputs(sequence)
        for_encoder["lengths"] = tf.reduce_sum(for_encoder.pop("input_mask"), axis=1)
        return {GRAPH_OUTPUT: tf.sigmoid(outputs["logits"]), **shortlist, **for_encoder}

    hidden = network.encoder.config.hidden_size
    inputs = [
        tf.TensorSpec([None, None], tf.int32, GRAPH_INPUT),
        tf.TensorSpec([None, None, hidden], tf.float32, "states"),
        tf.TensorSpec([None, hidden], tf.float32, "pooled"),
        *(tf.TensorSpec(table.shape, table.dtype, f"table_{index}") for index, table in enumerate(tables)),
    ]
    function = tf.function(around_encoder, autograph=False)
    handlers: dict[str, Any] = {"UnsortedSegmentSum": (_segment_sum, [])}
    try:
        graph = tf2onnx.convert.from_function(function, inputs, opset=OPSET, custom_op_handlers=handlers)[0].graph
    finally:
        put(tables)
    return graph, {spec.name: table for table, spec in zip(tables, inputs[3:])}


def _segment_sum(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """Converts the sums of a vector's segments to one scatter. tf2onnx would make a matrix of segments by values."""
    values, segments, count = node.input
    axes = graph.make_const(tf2onnx.utils.make_name("axes"), np.array([0])).output[0]
    size = graph.make_node("Cast", [count], attr={"to": onnx.TensorProto.INT64}).output[0]
    zeros = graph.make_node("ConstantOfShape", graph.make_node("Unsqueeze", [size, axes]).output).output[0]
    node.type = "ScatterElements"
    node.set_attr("reduction", "add")
    graph.replace_inputs(node, [zeros, segments, values])


def _in_order(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """Keeps the nodes that the outputs depend on, and puts each after those that it reads, as ONNX demands."""
    maker = {name: index for index, node in enumerate(nodes) for name in node.output}
    sources: dict[int, list[int]] = {}
    wanted = [maker[name] for name in outputs]
    while wanted:
        if (index := wanted.pop()) not in sources:
            sources[index] = [maker[name] for name in nodes[index].input if name in maker]
            wanted += sources[index]
    return [nodes[index] for index in graphlib.TopologicalSorter(sources).static_order()]
