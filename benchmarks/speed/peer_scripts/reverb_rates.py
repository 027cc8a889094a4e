"""Reverb's rates on a full, prioritized table of CartPole transitions. Runs in its environment.

Its server listens on every interface and has no authentication, so this refuses to start unless
loopback is the only one, as under `unshare --map-root-user --net`.
"""

import fcntl
import itertools
import json
import socket
import struct
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

TABLE = "replay"
SET_INTERFACE_FLAGS, INTERFACE_IS_UP = 0x8914, 1
STEPS_PER_ROUND = 1000


def require_loopback_only() -> None:
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit(f"Reverb would listen on {', '.join(others)}; it needs a network of its own")


def bring_loopback_up() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_IS_UP))


def per_second(work: Callable[[], int], seconds: float) -> float:
    done, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        done += work()
    return done / elapsed


def inserter(client: Any, episode_steps: int) -> Callable[[], int]:
    """Through the structured writer, which makes items in C++ and is Reverb's fastest."""
    from reverb import structured_writer

    observations = np.random.default_rng(0).standard_normal((STEPS_PER_ROUND, 4), np.float32)
    steps = [(x, np.int32(1), np.float32(1), np.bool_(False)) for x in observations]
    observation, *rest = structured_writer.create_reference_step(steps[0])
    pattern = (observation[-2:], *(column[-1] for column in rest))
    writer = client.structured_writer([structured_writer.create_config(pattern, TABLE)])
    rows = itertools.cycle(range(episode_steps + 1))

    def insert() -> int:
        items = 0
        for step, position in zip(steps, rows, strict=False):
            writer.append(step)
            items += position > 0
            if position == episode_steps:
                writer.end_episode()
        writer.flush()
        return items

    return insert


def sampler(address: str, batch_size: int, threads: int) -> Callable[[], int]:
    """Beside its server, Reverb samples without gRPC. The next batch is fetched meanwhile."""
    import reverb
    import tensorflow as tf

    dataset = reverb.TrajectoryDataset(
        address,
        TABLE,
        dtypes=(tf.float32, tf.int32, tf.float32, tf.bool),
        shapes=tuple(map(tf.TensorShape, ([2, 4], [], [], []))),
        max_in_flight_samples_per_worker=2 * batch_size,
        num_workers_per_iterator=threads,
    )
    batches, client = iter(dataset.batch(batch_size).prefetch(1)), reverb.TFClient(address)

    @tf.function
    def sample_and_update(count: tf.Tensor) -> None:
        for _ in tf.range(count):
            priorities = tf.random.uniform([batch_size], dtype=tf.float64)
            client.update_priorities(TABLE, next(batches).info.key, priorities)

    def sample() -> int:
        sample_and_update(tf.constant(8))
        return 8 * batch_size

    sample()  # traces
    return sample


def main(settings: dict[str, Any]) -> None:
    require_loopback_only()
    bring_loopback_up()
    import reverb

    table = reverb.Table(
        TABLE,
        sampler=reverb.selectors.Prioritized(settings["priority_exponent"]),
        remover=reverb.selectors.Fifo(),
        max_size=settings["capacity"],
        rate_limiter=reverb.rate_limiters.MinSize(1),
    )
    server = reverb.Server([table])
    address, seconds = f"127.0.0.1:{server.port}", settings["seconds"]
    insert = inserter(reverb.Client(address), settings["episode_steps"])
    while table.info.current_size < settings["capacity"]:
        insert()
    repeats = range(settings["repeats"])
    rates: dict[str, Any] = {"insert": [per_second(insert, seconds) for _ in repeats], "sample": {}}
    for threads in settings["threads"]:
        sample = sampler(address, settings["batch_size"], threads)
        rates["sample"][threads] = [per_second(sample, seconds) for _ in repeats]
    print(json.dumps(rates))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
