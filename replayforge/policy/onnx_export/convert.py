"""Converts the SavedModel in a policy zip to ONNX, with tf2onnx."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from replayforge.policy import archive
from replayforge.policy.engines import SIGNATURE
from replayforge.policy.onnx_export.check import require_same_actions
from replayforge.policy.onnx_export.job import MAX_CAUSE_LENGTH, NotConvertible
from replayforge.policy.onnx_export.rewrites import REWRITES
from replayforge.policy.onnx_export.signature import Signature, Tensor
from replayforge.policy.onnx_export.step import Tensors, step
from replayforge.policy.policy import open_policy_zip
from replayforge.protocol.artifacts import MANIFEST

OPSET = 17


def to_onnx(content: bytes) -> bytes:
    """A policy zip as an ONNX file, which has been seen to give the zip's actions."""
    try:
        _, _, graph = open_policy_zip(content)
    except ValueError as error:
        raise NotConvertible(str(error)) from error
    with zipfile.ZipFile(io.BytesIO(content)) as files, tempfile.TemporaryDirectory() as folder:
        manifest = archive.PolicyManifest.model_validate_json(files.read(MANIFEST))
        signature = Signature(manifest, graph)
        files.extractall(folder, [x for x in files.namelist() if x.startswith(archive.SAVED_MODEL)])
        model = _convert(f"{folder}/{archive.SAVED_MODEL}", signature)
    if unknown := sorted(set(_unknown_operations(model.graph))):
        raise NotConvertible(f"tf2onnx cannot convert these operations: {', '.join(unknown)}")
    _describe(model, signature)
    converted = model.SerializeToString()
    require_same_actions(converted, graph, signature)
    return converted


def _convert(saved_model: str, signature: Signature) -> onnx.ModelProto:
    """The tensors are named by position, since TensorFlow does not allow every key as a name."""
    loaded = tf.saved_model.load(saved_model)

    def act(*tensors: tf.Tensor) -> Tensors:
        inputs = {x.name: tensor for x, tensor in zip(signature.inputs, tensors, strict=True)}
        outputs = step(loaded.signatures[SIGNATURE], signature, inputs)
        return {f"output_{index}": outputs[x.name] for index, x in enumerate(signature.outputs)}

    specs = [
        tf.TensorSpec([None, *x.shape], x.dtype, f"input_{index}")
        for index, x in enumerate(signature.inputs)
    ]
    function = tf.function(act, autograph=False)
    try:
        return tf2onnx.convert.from_function(function, specs, OPSET, custom_rewriter=REWRITES)[0]
    except Exception as error:  # tf2onnx has no error type of its own
        raise NotConvertible(f"tf2onnx failed: {str(error)[:MAX_CAUSE_LENGTH]}") from error


def _unknown_operations(graph: onnx.GraphProto) -> Iterator[str]:
    """tf2onnx leaves an operation that it cannot convert in the graph, under TensorFlow's name."""
    for node in graph.node:
        if node.domain or not onnx.defs.has(node.op_type, OPSET):
            yield node.op_type
        for attribute in node.attribute:
            yield from _unknown_operations(attribute.g)


def _describe(model: onnx.ModelProto, signature: Signature) -> None:
    """Gives the model the signature's names, shapes and metadata."""
    graph, link = model.graph, onnx.helper.make_node
    nodes = [
        *(link("Identity", [x.name], [f"input_{i}"]) for i, x in enumerate(signature.inputs)),
        *graph.node,
        *(link("Identity", [f"output_{i}"], [x.name]) for i, x in enumerate(signature.outputs)),
    ]
    inputs, outputs = ([*map(_value_info, x)] for x in (signature.inputs, signature.outputs))
    graph.CopyFrom(onnx.helper.make_graph(nodes, "policy", inputs, outputs, graph.initializer))
    del model.opset_import[:]  # tf2onnx also lists ai.onnx.ml, which some runtimes lack
    model.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    model.producer_name, model.producer_version = "replayforge", version("replayforge")
    onnx.helper.set_model_props(model, signature.metadata())


def _value_info(tensor: Tensor) -> onnx.ValueInfoProto:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
    return onnx.helper.make_tensor_value_info(tensor.name, element_type, ["batch", *tensor.shape])
