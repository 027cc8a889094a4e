"""Engines that run an acting graph: LiteRT, or TensorFlow if the network does not convert.

An engine keeps each input until it is fed again, and ignores those that its graph lacks.
"""

import os
import subprocess
import sys
import weakref
from collections.abc import Collection, Mapping
from multiprocessing import Pipe

import numpy as np
import safetensors.numpy
from ai_edge_litert.interpreter import Interpreter

SIGNATURE = "serving_default"
Arrays = Mapping[str, np.ndarray]


def needs_tensorflow(model: bytes) -> bool:
    """Whether the model is a zipped SavedModel, and not a LiteRT flatbuffer."""
    return model[4:8] != b"TFL3"


class LiteRt:
    def __init__(self, model: bytes) -> None:
        self._interpreter = interpreter = Interpreter(model_content=model, num_threads=1)
        signature = interpreter.get_signature_runner(SIGNATURE)
        inputs, outputs = signature.get_input_details(), signature.get_output_details()
        del signature  # LiteRT refuses to run while a runner holds references into it
        self._inputs = {name: detail["index"] for name, detail in inputs.items()}
        self._outputs = {name: detail["index"] for name, detail in outputs.items()}
        interpreter.allocate_tensors()
        self.zero_inputs = {name: np.zeros(d["shape"], d["dtype"]) for name, d in inputs.items()}

    def feed(self, values: Arrays) -> None:
        for name, value in values.items():
            if name in self._inputs:
                self._interpreter.set_tensor(self._inputs[name], value)

    def run(self, wanted: Collection[str]) -> Arrays:
        self._interpreter.invoke()
        read = self._interpreter.get_tensor
        return {name: read(index) for name, index in self._outputs.items() if name in wanted}


class TensorFlowProcess:
    """Runs the graph in a child process, so that the caller never loads TensorFlow.

    The child ends with this object or this process. If it dies, the next call starts another.
    """

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._fed: dict[str, np.ndarray] = {}
        self._unsent: set[str] = set()
        self.zero_inputs = self._start()

    def feed(self, values: Arrays) -> None:
        for name in values.keys() & self.zero_inputs.keys():
            self._fed[name] = np.array(values[name], order="C")
            self._unsent.add(name)

    def run(self, wanted: Collection[str]) -> Arrays:
        if self._child.poll() is not None:
            self._start()
        unsent, self._unsent = self._unsent, set()
        outputs = self._request(safetensors.numpy.save({name: self._fed[name] for name in unsent}))
        return {name: array for name, array in outputs.items() if name in wanted}

    def _start(self) -> Arrays:
        self._connection, child_end = Pipe()
        variables = {k: v for k, v in os.environ.items() if not k.startswith("REPLAYFORGE_")}
        with child_end:
            self._child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "replayforge.policy.graph_server",
                    str(child_end.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                env={"TF_CPP_MIN_LOG_LEVEL": "2"} | variables | {"CUDA_VISIBLE_DEVICES": ""},
            )
        self._end_child = weakref.finalize(self, _kill, self._child)
        self._unsent = set(self._fed)
        return self._request(self._model)

    def _request(self, request: bytes) -> Arrays:
        try:
            self._connection.send_bytes(request)
            return safetensors.numpy.load(self._connection.recv_bytes())
        except BaseException as error:  # a late reply would be taken for the next request's
            self._end_child()
            if isinstance(error, EOFError | OSError):
                raise ChildProcessError(
                    "the policy's TensorFlow process has ended; standard error has the cause"
                ) from error
            raise


def _kill(child: subprocess.Popen) -> None:
    child.kill()
    child.wait()
