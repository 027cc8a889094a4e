"""The child of a `TensorFlowProcess`. Its argument is the descriptor of a connection.

The first message is a zipped SavedModel, and its answer is blank inputs. Each later one holds the
inputs that have changed, and its answer is the outputs.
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
    import tensorflow as tf  # once the signals are settled, since it takes seconds

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(connection.recv_bytes())).extractall(folder)
        model = tf.saved_model.load(folder)
    act = model.signatures[SIGNATURE]
    specs = act.structured_input_signature[1]
    answer = {name: np.zeros(spec.shape, spec.dtype.as_numpy_dtype) for name, spec in specs.items()}
    inputs: dict[str, tf.Tensor] = {}
    while True:
        connection.send_bytes(safetensors.numpy.save(answer))
        changed = safetensors.numpy.load(connection.recv_bytes())
        inputs |= {name: tf.constant(value) for name, value in changed.items()}
        answer = {name: tensor.numpy() for name, tensor in act(**inputs).items()}


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):  # its parent may need it while winding down
        signal.signal(number, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
