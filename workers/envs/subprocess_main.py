"""The process of one environment: `python -m replayforge.workers.envs.subprocess_main SOCKET`."""

import ctypes
import faulthandler
import os
import random
import signal
import sys
import traceback
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import numpy as np

from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.lives import training_env
from replayforge.workers.envs.subprocess_messages import ERRORS, ReplyCodec, Setup, encode_error

_PR_SET_PDEATHSIG = 1


def main(descriptor: int) -> None:
    if sys.platform == "linux":  # the kernel ends even a hung simulator when its actor dies
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # Ctrl-C reaches a whole process group, but the actor decides when its environments stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    with suppress(EOFError, ConnectionError), Connection(descriptor) as actor:
        try:
            _serve(actor, Setup.model_validate_json(actor.recv_bytes()))
        except ERRORS as error:
            traceback.print_exc()
            actor.send_bytes(encode_error(error))


def _serve(actor: Connection, setup: Setup) -> None:
    """Answers actions until the actor closes the connection."""
    sys.path[:] = setup.module_path
    random.seed(setup.seed)  # for environments that use the global generators
    np.random.seed(setup.seed)
    environment, space = setup.environment, setup.environment.actions
    codec = ReplyCodec(environment)
    with closing(make_env(setup.env, setup.index)) as built:
        env = training_env(built, environment, setup.index, setup.env.end_on_life_loss)
        step = env.reset(setup.seed)
        while True:
            actor.send_bytes(codec.encode(env, step))
            actions = np.ndarray((1, *space.encoded_shape), space.encoded_dtype, actor.recv_bytes())
            step = env.reset() if step.ended else env.step(space.decode(actions)[0])


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)  # without joining threads, since an environment's may never end
