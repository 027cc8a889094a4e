"""The one algorithm API: built-in algorithms use it, and plug-ins get what it promises."""

import importlib
import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

from replayforge import Algorithm, Batch, Choice, Loss, Objective
from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.workers.runtime.errors import PluginInvalid
from tests.support.agents import CONTINUOUS, act, install_plugins, new_builder


class Plain(Algorithm):
    """Has its own constructor, and attributes whose names the built-in algorithms use too."""

    def __init__(self):
        self.agent = self.epsilon = self.gauges = self.torso = self.warnings = None

    def make_networks(self):
        return {"q": keras.layers.Dense(self.action_size)}

    def objectives(self):
        return [Objective("loss", self.loss, ["q"])]

    def loss(self, batch):
        self.seen = batch
        return Loss(self.networks["q"](batch.features)[:, 0])

    def act(self, step):
        return Choice(tf.argmax(self.networks["q"](step.features), -1))


@pytest.fixture
def build_plugin(tmp_path, monkeypatch):
    """Builds `Plain`, with the given methods replaced."""
    install_plugins(tmp_path, monkeypatch, plain=f"{__name__}:Plain")

    def build(options=None, **methods):
        for name, method in methods.items():
            monkeypatch.setattr(Plain, name, method)
        return new_builder({"type": "lab.plain", **(options or {})}, masked=True).build()

    return build


@pytest.mark.parametrize("agent_type", AGENT_TYPES)
def test_a_built_in_algorithm_is_a_public_one(agent_type):
    module, _, name = AGENT_TYPES[agent_type].algorithm.partition(":")
    found = vars(importlib.import_module(f"replayforge.workers.algorithms.{module}"))
    names = ["DiscreteSqil", "ContinuousSqil", "ExampleSqil"] if agent_type == "sqil" else [name]
    assert all(issubclass(found[x], Algorithm) and not inspect.isabstract(found[x]) for x in names)


def test_a_plugin_gets_a_plain_batch_whose_masks_allow_some_action(build_plugin):
    agent = build_plugin()
    batch = agent.algorithm.seen  # of a blank window, in which nothing is legal
    assert type(batch) is Batch
    assert [batch._asdict()[name].shape for name in Batch._fields[:3]] == [[1, 3]] * 3
    assert batch.mask.numpy().all() and batch.next_mask.numpy().all()
    assert act(agent, batch.features).action.dtype == tf.int32
    assert agent.diagnostics.epsilon(0, 0, np.zeros(1)) is None


def test_a_plugins_variables_keep_the_names_that_stored_checkpoints_have(build_plugin):
    agent = build_plugin({"network": {"recurrent": {"units": 2}, "normalize_observations": True}})
    counts = {"normalizer": 3, "torso": 5, "target_torso": 5, "q": 2}  # no loss calls targets["q"]
    assert list(agent.variables()) == [
        f"{name}/{i}" for name, n in counts.items() for i in range(n)
    ]
    assert [update.target for update in agent.target_updates] == ["target_torso"]


def test_a_plugins_continuous_actions_are_clipped(tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, ddpg="tests.support.user_parts:Ddpg")
    agent, noise = new_builder({"type": "lab.ddpg"}, CONTINUOUS).build(), tf.constant([[9.0, -9]])
    assert act(agent, tf.zeros([1, 3]), noise={"normal": noise}).action.numpy().tolist() == [
        [1, -1]
    ]


class TwoLayers(keras.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = keras.layers.Dense(1), keras.layers.Dense(1)


def half_a_target(self, batch):
    self.targets["q"].first(batch.features)
    return Loss(self.networks["q"].second(self.networks["q"].first(batch.features))[:, 0])


SHARED_LAYER = keras.layers.Dense(3)


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"make_networks": lambda _: {"torso": keras.layers.Dense(3)}}, "'torso' is reserved"),
        ({"make_networks": lambda _: {"q": SHARED_LAYER}}, "must make new layers at each call"),
        ({"make_networks": lambda _: None}, "AttributeError"),
        ({"objectives": lambda _: []}, r"the objectives train \[\]"),
        ({"objectives": lambda x: [Objective("loss", x.loss, ["p"])]}, r"networks are \['q'\]"),
        ({"objectives": lambda x: [Objective("loss", x.loss, ["q"])] * 2}, "have the same name"),
        ({"loss": lambda _, x: Loss(x.reward, metrics={"Bad": x.reward})}, "'Bad' is reserved"),
        (
            {"loss": lambda _, x: Loss(x.reward, x.features)},
            r"\(loss\).*errors must have the shape",
        ),
        ({"loss": lambda _, x: 1 / 0}, r"\(loss\): ZeroDivisionError.*test_api.py, line"),
        ({"make_networks": lambda _: {"q": TwoLayers()}, "loss": half_a_target}, "only a part of"),
        ({"act": lambda _, x: Choice(x.features[:, 0])}, r"\(act\).*actions cannot be float32"),
    ],
)
def test_a_plugins_mistake_is_named(build_plugin, methods, cause):
    with pytest.raises(PluginInvalid, match=rf"^lab\.plain.*{cause}"):
        act(build_plugin(**methods), tf.zeros([1, 3]))
