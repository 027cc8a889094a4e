"""Names what is compiled from a traced graph, by a hash of the graph and of the compiler.

The graph is traced anew in every run. So whatever changes it, be it the spec, the spaces, our code
or a user's, changes the key, and none of those needs listing here.
"""

import hashlib
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeAlias

import ai_edge_litert
import keras
import tensorflow as tf

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

XLA_FOLDER_FLAG = "--tf_xla_persistent_cache_directory"  # differs in each process
_SETTING_PREFIXES = ("TF_", "XLA_", "ONEDNN_", "DNNL_")
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")


def graph_key(
    function: ConcreteFunction, *more: str | bytes, inputs: Iterable[tf.Variable] = ()
) -> str | None:
    """`inputs` are the variables whose values the compiled form takes when it runs.

    None if the function reads any other variable or table, which a converter might copy.
    """
    parts = [
        *more,
        _compiler(),
        function.graph.as_graph_def().SerializeToString(deterministic=True),
        repr((function.structured_input_signature, function.structured_outputs)),
        repr([x.name for x in (*function.inputs, *function.outputs)]),
    ]
    known = {id(x.handle): repr((i, x.shape, x.dtype, x.trainable)) for i, x in enumerate(inputs)}
    for captured in function.captured_inputs:
        if id(captured) in known:
            parts.append(known[id(captured)])
        elif captured.dtype in (tf.resource, tf.variant):
            return None
        else:  # a constant that is too large to be written into the graph
            parts.append(tf.io.serialize_tensor(captured).numpy())
    return digest(*parts)


def digest(*parts: str | bytes) -> str:
    encoded = (x if isinstance(x, bytes) else x.encode(errors="surrogateescape") for x in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(x).digest() for x in encoded)).hexdigest()


def _compiler() -> str:
    versions = [x.__version__ for x in (tf, keras, ai_edge_litert)]
    build = (tf.version.GIT_VERSION, tf.version.COMPILER_VERSION, tf.sysconfig.get_build_info())
    settings = {
        name: re.sub(rf"{XLA_FOLDER_FLAG}=\S*", "", value)
        for name, value in sorted(os.environ.items())
        if name.startswith(_SETTING_PREFIXES) and name != "TF_CONFIG"  # only replicas' addresses
    }
    return repr((versions, build, settings, _processor()))


@cache
def _processor() -> list[str]:
    """The features that machine code may use. Where they are unknown, the machine's name."""
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        if found := {line for line in lines if line.startswith(_CPU_FIELDS)}:
            return sorted(found)
    return [platform.node(), platform.machine()]
