"""The cache of compiled graphs never changes a result."""

import json
import os
import subprocess
import sys

import keras
import pytest
import tensorflow as tf

from harness import CHECKOUT
from replayforge.api_schema.actions import DiscreteActions
from replayforge.api_schema.status import Role
from replayforge.protocol.cache import BYTES_VARIABLE, FOLDER_VARIABLE
from replayforge.protocol.messages import WorkerId
from replayforge.workers.learner.build_cache import BuildCache
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.graph_keys import graph_key
from replayforge.workers.learner.hooks.xla_cache import XlaCache
from tests.support import user_parts
from tests.support.agents import new_builder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_hit_gives_the_results_of_a_miss_and_a_damaged_entry_is_a_miss(folder):
    command = [sys.executable, "-m", "tests.support.cached_starts"]
    output = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, check=True).stdout
    empty, full, damaged = map(json.loads, output.splitlines())
    assert (empty["written"], full["written"], damaged["written"]) == (4, 0, 4)
    assert empty["results"] != full["results"] == damaged["results"]


def test_a_change_to_the_spec_the_spaces_the_code_or_a_version_is_a_miss(folder, monkeypatch):
    def misses(hidden=8, **changes):
        keras.backend.clear_session(free_memory=False)  # layers are named as in a new process
        encoder = {"import": "tests.support.user_parts:Joined"}
        agent = {"network": {"hidden": [hidden], "encoder": encoder}}
        before = set(folder.glob("*"))
        Exporter(new_builder(agent, actors={"envs": 1}, **changes))
        return len(set(folder.glob("*")) - before)

    assert (misses(), misses(seed=1)) == (2, 0)
    assert misses(hidden=9) == misses(actions=DiscreteActions(count=4)) == 2
    monkeypatch.setitem(user_parts.OPERATIONS, "relu", tf.tanh)
    assert misses() == 2
    monkeypatch.setattr(tf, "__version__", "0.0")
    assert misses() == 2


def test_a_key_covers_flags_and_large_constants_and_no_unknown_variable(monkeypatch):
    def key(captured):
        return graph_key(tf.function(lambda: captured * 2, autograph=False).get_concrete_function())

    plain = key(tf.ones(1000))
    assert plain == key(tf.ones(1000)) != key(tf.zeros(1000))
    assert key(tf.Variable(1.0)) is None
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    assert key(tf.ones(1000)) != plain


def test_the_cache_keeps_to_its_size_and_to_its_owner(folder, monkeypatch):
    monkeypatch.setenv(BYTES_VARIABLE, "2500")
    cache = BuildCache.from_environment()
    (folder / "notes.txt").write_bytes(bytes(5000))
    for key in "ab":
        cache.put(key, bytes(1000))
        os.utime(folder / f"{key}.built", (0, 0))
    assert cache.get("a") and cache.put("c", bytes(1000)) and not cache.put("d", bytes(2500))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "notes"]
    assert (folder.stat().st_mode | (folder / "c.built").stat().st_mode) & 0o077 == 0
    folder.chmod(0o777)
    assert BuildCache.from_environment() is None


def test_after_a_learner_that_never_updated_the_next_compiles_without_the_cache(
    folder, monkeypatch
):
    cache = BuildCache.from_environment()
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    XlaCache.start(cache, WorkerId("run", Role.LEARNER, 0, 1)).close()
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    assert XlaCache.start(cache, WorkerId("run", Role.LEARNER, 0, 2)) is None
    assert list(folder.iterdir()) == []
