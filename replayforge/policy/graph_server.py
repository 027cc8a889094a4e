"""The child process of `TensorFlowProcess`. Its argument is a connection's file descriptor.

The first message is a zipped SavedModel, and the reply is the graph's inputs, as zeros. Each later
message holds the inputs that have changed, and the reply is the outputs.
"""

import io
import signal
import sys
import tempfile
import zipfile
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np
import safetensors.numpy

from replayforge.policy.engines import SIGNATURE


def serve(connection: Connection) -> None:
    import tensorflow as tf  # takes seconds, so the signal handlers are set first

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(connection.recv_bytes())).extractall(folder)
        model = tf.saved_model.load(folder)
    act = model.signatures[SIGNATURE]
    specs = act.structured_input_signature[1]
    reply = {name: np.zeros(spec.shape, spec.dtype.as_numpy_dtype) for name, spec in specs.items()}
    inputs: dict[str, tf.Tensor] = {}
    while True:
        connection.send_bytes(safetensors.numpy.save(reply))
        changed = safetensors.numpy.load(connection.recv_bytes())
        inputs |= {name: tf.constant(value) for name, value in changed.items()}
        reply = {name: tensor.numpy() for name, tensor in act(**inputs).items()}


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent still acts while it shuts down
        signal.signal(number, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
