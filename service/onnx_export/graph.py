"""Builds an ONNX graph from expressions that read like numpy's. Values are rows × columns of float64."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from algorithms.numerics.errors import InvalidInput

_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 18, _ML: 2}, 8
_MAX_BYTES = 2**31 - 2**27
"""An ONNX file is one protobuf message, which ends at 2 GiB."""
_MAX_NODES = 200_000


def inexpressible(reason: str) -> InvalidInput:
    return InvalidInput(f"{reason} Export it in the vermis format, or serve it at /v2.", code="not_exportable")


class Graph:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._bytes = 0

    def input(self, name: str, width: int, kind: int = TensorProto.DOUBLE) -> "Value":
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return Value(self, name)

    def output(self, name: str, value: "Value", dtype: np.dtype, shape: tuple[int, ...]) -> None:
        shaped = value.reshape(*shape)
        self._nodes.append(helper.make_node("Identity", [shaped.name], [name]))
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def constant(self, values: ArrayLike) -> "Value":
        array = np.asarray(values)
        self.reserve(array.nbytes)
        self._bytes += array.nbytes
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return Value(self, self._constants[-1].name)

    def reserve(self, size: int) -> None:
        """Refuse a constant that would not fit, before it is made."""
        if self._bytes + size > _MAX_BYTES or len(self._nodes) > _MAX_NODES:
            raise inexpressible("The model is too large for an ONNX file.")

    def node(self, operator: str, inputs: Sequence["Value"], results: int = 1, **attributes: Any) -> "Value":
        """The operator's first result."""
        names = [f"v{len(self._nodes)}_{result}" for result in range(results)]
        self._nodes.append(helper.make_node(operator, [each.name for each in inputs], names, **attributes))
        return Value(self, names[0])

    def serialize(self, name: str, metadata: dict[str, str]) -> bytes:
        domains = {node.domain for node in self._nodes}
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted(domains)],
            ir_version=_IR_VERSION,
            producer_name="vermis",
            producer_version=version("vermis"),
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


class Value:
    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def apply(self, operator: str, *others: "Value | ArrayLike", **attributes: Any) -> "Value":
        """An operator on this value and on others, of which numbers become float64 constants."""
        # A constant is never left a scalar: onnxruntime folds those into a MatMul, and rounds them to float32.
        operands = [
            other if isinstance(other, Value) else self.graph.constant(np.atleast_2d(np.asarray(other, np.float64)))
            for other in others
        ]
        return self.graph.node(operator, [self, *operands], **attributes)

    def __add__(self, other: "Value | ArrayLike") -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: "Value | ArrayLike") -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: "Value | ArrayLike") -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Value | ArrayLike") -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: ArrayLike) -> "Value":
        return self.apply("MatMul", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def square(self) -> "Value":
        return self * self

    def exp(self) -> "Value":
        return self.apply("Exp")

    def clip(self, limit: float) -> "Value":
        return self.apply("Max", -limit).apply("Min", limit)

    def positive(self) -> "Value":
        """1 where it is above 0, and else 0."""
        return self.apply("Greater", 0.0).as_numbers()

    def as_numbers(self) -> "Value":
        return self.apply("Cast", to=TensorProto.DOUBLE)

    def looked_up(self, numbers: dict[str, int], default: int) -> "Value":
        """Each string's number."""
        table = {"keys_strings": list(numbers), "values_int64s": list(numbers.values()), "default_int64": default}
        return self.graph.node("LabelEncoder", [self], 1, domain=_ML, **table)

    def columns(self, indices: ArrayLike) -> "Value":
        return self.apply("Gather", self._integers(indices), axis=1)

    def beside(self, *others: "Value") -> "Value":
        return self.apply("Concat", *others, axis=1)

    def reduce(self, how: str) -> "Value":
        """`Sum`, `SumSquare`, `Max` or `Min` of each row, as a column."""
        return self.apply(f"Reduce{how}", self._integers([1]))

    def largest(self, count: int) -> "Value":
        return self.graph.node("TopK", [self, self._integers([count])], results=2, axis=1)

    def reshape(self, *shape: int) -> "Value":
        """The same rows, each in this shape."""
        return self.apply("Reshape", self._integers([0, *shape]))

    def _integers(self, values: ArrayLike) -> "Value":
        return self.graph.constant(np.asarray(values, np.int64))
