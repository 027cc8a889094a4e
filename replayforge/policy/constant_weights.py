"""Rewrites a LiteRT acting graph, so that its weights are constants and not inputs.

LiteRT repacks an input matrix on every call, and has slower convolutions for input kernels. It
packs a constant once, as it loads the model.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools.flatbuffer_utils import convert_object_to_bytearray

from replayforge.policy.engines import Arrays

_ALIGNMENT = 64


class _Constant(NamedTuple):
    name: str
    axes: list[int] | None  # how the graph transposed the weight before it used it
    size: int  # in bytes


class ConstantWeights:
    """A model is a fixed header, and then the weights, which the header finds by their offsets."""

    def __init__(self, model: bytes, weights: Arrays) -> None:
        """The inputs named in `weights` become constants. Only their sizes are read here."""
        parsed = schema.ModelT.InitFromPackedBuf(model, 0)
        self._constants: list[_Constant] = []
        buffers: list[Any] = []
        for tensor, name, axes in _detach(parsed, weights):
            tensor.buffer = len(parsed.buffers) + len(buffers)
            buffers.append(schema.BufferT())
            self._constants.append(_Constant(name, axes, weights[name].nbytes))
        parsed.buffers += buffers
        for buffer in buffers:  # a field at its default of 0 would take no room in the header
            buffer.offset = buffer.size = 1
        offset = _padded(len(convert_object_to_bytearray(parsed)))
        for buffer, constant in zip(buffers, self._constants, strict=True):
            buffer.offset, buffer.size = offset, constant.size
            offset += _padded(constant.size)
        header = bytes(convert_object_to_bytearray(parsed))
        self._header = header.ljust(_padded(len(header)), b"\0")

    def model(self, weights: Arrays) -> bytes:
        parts: list[Any] = [self._header]
        for name, axes, size in self._constants:
            array = weights[name] if axes is None else weights[name].transpose(axes)
            if array.nbytes != size:
                raise ValueError(f"{name} has {array.nbytes} bytes, but the graph takes {size}")
            parts += np.ascontiguousarray(array), bytes(_padded(size) - size)
        return b"".join(parts)


def _detach(model: Any, names: Collection[str]) -> list[tuple[Any, str, list[int] | None]]:
    """Removes these inputs, and the transposes of them. Returns the tensors that now need values,
    each with its input's name and the axes of its transpose."""
    (signature,) = model.signatureDefs
    graph = model.subgraphs[signature.subgraphIndex]
    weights = {x.tensorIndex: x.name.decode() for x in signature.inputs if x.name.decode() in names}
    signature.inputs = [x for x in signature.inputs if x.tensorIndex not in weights]
    graph.inputs = [index for index in graph.inputs if index not in weights]
    found: list[tuple[Any, str, list[int] | None]] = []
    for operator in list(graph.operators):
        code = model.operatorCodes[operator.opcodeIndex].builtinCode
        if code == schema.BuiltinOperator.TRANSPOSE and operator.inputs[0] in weights:
            axes = model.buffers[graph.tensors[operator.inputs[1]].buffer].data
            if axes is not None:
                name, output = weights[operator.inputs[0]], graph.tensors[operator.outputs[0]]
                found.append((output, name, axes.view(np.int32).tolist()))
                graph.operators.remove(operator)
    read = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    return found + [(graph.tensors[i], name, None) for i, name in weights.items() if i in read]


def _padded(size: int) -> int:
    """Leaves a gap after the data, since LiteRT's kernels may read a little past an array's end."""
    return (size // _ALIGNMENT + 2) * _ALIGNMENT
