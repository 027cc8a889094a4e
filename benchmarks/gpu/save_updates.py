"""Saves the learner's largest updates as StableHLO, in the form that a GPU gets. Needs no GPU.

The folder also gets `run_updates.py`, which checks and times them wherever JAX is installed.
"""

import argparse
import re
import shutil
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks.gpu.saved_update import Input, Output, SavedUpdate, draw_all, sample
from harness.examples import example
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.gpus import select_gpus, use_full_float32
from replayforge.workers.learner.trainer import Shard, Trainer
from replayforge.workers.ops.window import StepCounts
from replayforge.workers.probe.preflight import Preflight
from replayforge.workers.replay.chunk import Columns
from replayforge.workers.replay.table import ReplicaShard

FOLDER = Path(__file__).parents[1] / ".results" / "updates"
_SCRIPTS = ("run_updates.py", "saved_update.py")
# With the usual 1e-8, Adam's first step would turn a gradient's rounding error into a whole step.
_ADAM_EPSILON = 1e-4

_R2D2 = {
    "env": {"id": "ALE/Pong-v5", "preprocessing": "atari"},
    "agent": {
        "type": "r2d2",
        "batch_size": 64,
        "adam_epsilon": 1e-3,
        "network": {"hidden": [512], "recurrent": {"units": 512, "sees_reward": True}},
    },
    "replay": {"sequence_length": 80, "burn_in": 40},
    "stop": {"env_steps": 10**6},
}
UPDATES = {
    "rainbow": ("Rainbow, Pong", example("pong")),
    "r2d2": ("R2D2, Pong", _R2D2),
    "simba_v2": (
        "SimbaV2, Humanoid",
        example("humanoid_simba_v2", agent={"adam_epsilon": _ADAM_EPSILON}),
    ),
}


def builder_of(document: dict[str, Any]) -> AgentBuilder:
    preflight = Preflight(ExperimentSpec.model_validate(document), lambda _: None, is_inline=True)
    try:
        environment = preflight.check_env(lambda index: index)
    finally:
        preflight.close()
    return AgentBuilder(preflight.spec, environment)


def gpu_trainer(builder: AgentBuilder) -> Trainer:
    """A trainer on the CPU that believes it has a GPU, and so leaves out what only a CPU needs."""
    devices = Devices(tf.distribute.get_strategy(), ReplicaShard())
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    with mock.patch.object(tf.config, "get_visible_devices", return_value=[gpu]):
        return Trainer(builder, devices)


def random_batch(builder: AgentBuilder) -> Columns:
    """Windows from the middle of episodes, with random observations, actions and rewards."""
    rng, batch = np.random.default_rng(0), builder.blank_windows(builder.spec.agent.batch_size)
    for name, column in batch.items():
        if column.dtype == np.uint8:
            column[:] = rng.integers(256, size=column.shape, dtype=np.uint8)
        elif column.dtype.kind == "f":
            column[:] = rng.uniform(-1, 1, column.shape)
        elif name == "action":
            column[:] = rng.integers(builder.environment.actions.size, size=column.shape)
    batch["advances"][:], batch["first"][:] = True, False
    return batch | {"weights": rng.uniform(0.1, 1, len(batch["id"])).astype(np.float32)}


def compile_update(title: str, builder: AgentBuilder) -> SavedUpdate:
    """The program takes the batch, the counts and the variables. It gives the priorities, the
    metrics, and each variable that the update may change."""
    trainer = gpu_trainer(builder)
    batch = random_batch(builder) | {"counts": np.zeros(2, np.int64)}

    @tf.function(jit_compile=True, autograph=False)
    def update(*tensors: tf.Tensor) -> list[tf.Tensor]:
        rows = dict(zip(batch, tensors, strict=True))
        weights, counts = rows.pop("weights"), StepCounts(*tf.unstack(rows.pop("counts")))
        priorities, metrics = trainer._update(Shard(rows, weights, {}, tf.constant(0), counts))
        return [priorities, *tf.unstack(metrics)]

    traced = update.get_concrete_function(*map(tf.constant, batch.values()))
    by_handle = {id(variable.handle): variable for variable in traced.variables}
    variables = [by_handle[id(handle)] for handle in traced.captured_inputs]
    names = {id(x.value.handle): name for name, x in trainer.variables().items()}
    inputs = [Input.like(name, array) for name, array in batch.items()]
    inputs += [Input.like(names.get(id(x.handle), x.name), np.array(x.numpy())) for x in variables]

    drawn = draw_all(inputs)
    arguments = [tf.constant(array) for array in drawn[: len(batch)]]
    for variable, array in zip(variables, drawn[len(batch) :], strict=True):
        variable.assign(array)
    program = update.experimental_get_compiler_ir(*arguments)("stablehlo")
    results = zip(["priorities", *trainer._metric_names], update(*arguments), strict=True)
    outputs = [Output(name, None, sample(result.numpy())) for name, result in results]
    for index in _replaced_inputs(program):
        result = variables[index - len(batch)].numpy()
        outputs.append(Output(inputs[index].name, index, sample(result)))
    if broken := [x.name for x in outputs if not np.isfinite(x.expected).all()]:
        raise ValueError(f"{title} gives NaN or infinity on the CPU, in {', '.join(broken)}")
    return SavedUpdate(title, program, inputs, outputs)


def _replaced_inputs(program: str) -> list[int]:
    """The inputs that XLA overwrites with outputs, in the order of those outputs."""
    aliases = re.findall(r"parameter_number = (\d+).*?output_index = array<i64: (\d+)>", program)
    return [int(index) for index, _ in sorted(aliases, key=lambda alias: int(alias[1]))]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.save_updates", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(UPDATES)}")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(UPDATES):
        parser.error(f"no update is called {min(unknown)}; there are {', '.join(UPDATES)}")
    select_gpus(0)
    use_full_float32()
    for name in arguments.names or UPDATES:
        print(f"Saving {name}", file=sys.stderr)
        title, document = UPDATES[name]
        compile_update(title, builder_of(document)).write(arguments.folder / name)
    for script in _SCRIPTS:
        shutil.copy(Path(__file__).with_name(script), arguments.folder)
    print(f"Copy {arguments.folder} to a machine with JAX, and run its {_SCRIPTS[0]}.")


if __name__ == "__main__":
    main()
