"""Builds an ONNX graph from the operators for which ONNX Runtime has fused kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import onnx
from onnx import helper

OPSET = 18
RUNTIME_DOMAIN = "com.microsoft"
# A processor without VNNI adds two products of 8 by 8 bits in 16, and clips the sum. With 7-bit weights it never does.
_LARGEST_WEIGHT = 63
_LARGEST_INT8 = 127
_ZERO_POINT = 128  # A product's left side is unsigned.


class Graph:
    """A growing list of nodes and constants. A tensor is known by its name.

    With `int8`, tables and the kernels of products are stored and multiplied as integers. The products are
    numbered from 0, and those `in_float32` are left as they are. With `switches`, the name of a boolean vector, each
    one is in the graph in both forms, and is in int8 where that vector is true.
    """

    def __init__(self, scope: str, int8: bool, in_float32: Collection[int] = (), switches: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray | np.generic] = {}
        self.product_count = 0
        self._scope, self._int8, self._in_float32, self._switches = scope, int8, in_float32, switches
        self._zero_points = ""

    def op(self, kind: str, *inputs: str | np.ndarray | np.generic, domain: str = "", **attributes: Any) -> str:
        """Adds a node, and gives its output. An input that is not a name becomes a constant; "" leaves one out."""
        output = f"{self._scope}/{kind}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [output], output, domain=domain, **attributes))
        return output

    def fused(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Adds a node that ONNX Runtime defines, and standard ONNX does not."""
        return self.op(kind, *inputs, domain=RUNTIME_DOMAIN, **attributes)

    def look_up(self, table: np.ndarray, ids: str) -> str:
        """Takes the rows `ids` of `table`, `[rows, width]`."""
        if not self._int8:
            return self.op("Gather", table, ids)
        integers, scales = _quantized(table, axis=1, largest=_LARGEST_INT8)
        rows = self.op("Cast", self.op("Gather", integers, ids), to=onnx.TensorProto.FLOAT)
        return self.op("Mul", rows, self.op("Gather", scales, ids))

    def products(self, x: str, *kernels: np.ndarray) -> list[str]:
        """Multiplies `x`, `[tokens, inputs]`, by each of `kernels`, `[inputs, outputs]`. Each `x` is as long."""
        return self._in_either_form(
            lambda: self._int8_products(x, kernels), lambda: [self.op("MatMul", x, kernel) for kernel in kernels]
        )

    def product_of_rows(self, table: np.ndarray, ids: str, kernel: np.ndarray) -> str:
        """Joins the rows of `table` along the last axis of `ids`, and multiplies by `kernel`: `[tokens, outputs]`.

        In int8 each column of the table has one scale, which the kernel absorbs, so nothing is rounded as it runs.
        """

        def joined(rows: np.ndarray) -> str:
            return self.op("Reshape", self.op("Gather", rows, ids), np.array([-1, len(kernel)]))

        def in_int8() -> list[str]:
            integers, scales = _quantized(table, axis=0, largest=_LARGEST_INT8)
            absorbing = kernel * np.resize(scales, len(kernel))[:, None]
            return [self._integer_product(joined((integers + np.array([_ZERO_POINT])).astype(np.uint8)), absorbing)]

        return self._in_either_form(in_int8, lambda: [self.op("MatMul", joined(table), kernel)])[0]

    def _in_either_form(self, in_int8: Callable[[], list[str]], in_float32: Callable[[], list[str]]) -> list[str]:
        number, self.product_count = self.product_count, self.product_count + 1
        if self._switches:
            switch = self.op("Gather", self._switches, np.int64(number))
            return [self.op("Where", switch, *forms) for forms in zip(in_int8(), in_float32())]
        return in_int8() if self._int8 and number not in self._in_float32 else in_float32()

    def _int8_products(self, x: str, kernels: tuple[np.ndarray, ...]) -> list[str]:
        """Multiplies in int8, with a range for each token.

        ONNX Runtime's dynamic quantization takes one for the whole batch, which makes a text's scores depend on its
        neighbours.
        """
        last_axis = np.array([-1])
        highest, lowest = (self.op(kind, x, last_axis, keepdims=0) for kind in ("ReduceMax", "ReduceMin"))
        largest = self.op("Max", highest, self.op("Neg", lowest), np.float32(1e-9))
        token_scales = self.op("Mul", largest, np.float32(1 / _LARGEST_INT8))
        self._zero_points = self._zero_points or self.op(
            "Expand", np.uint8(_ZERO_POINT), self.op("Shape", token_scales)
        )
        rounded = self.op("QuantizeLinear", x, token_scales, self._zero_points, axis=0)
        column = self.op("Unsqueeze", token_scales, last_axis)
        return [self.op("Mul", self._integer_product(rounded, kernel), column) for kernel in kernels]

    def _integer_product(self, rounded: str, kernel: np.ndarray) -> str:
        integers, scales = _quantized(kernel, axis=0, largest=_LARGEST_WEIGHT)
        one, zero = np.array(1, np.float32), np.array(_ZERO_POINT, np.uint8)
        return self.fused("MatMulIntegerToFloat", rounded, integers, one, scales[0], zero)

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"{self._scope}/constant_{len(self.constants)}"
        self.constants[name] = value
        return name


def _quantized(matrix: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Rounds a matrix to integers up to `largest`, and gives the scales, each shared along `axis`, that restore it."""
    scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), 1e-9).astype(np.float32) / np.float32(largest)
    return np.rint(matrix / scales).astype(np.int8), scales
