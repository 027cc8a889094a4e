"""Fault injection: a real controller and Redis, with a method for each fault."""

import signal
import time
from contextlib import contextmanager

import psutil

from harness import CHECKOUT
from harness.fault_envs import SLOW_FILE
from harness.servers import LOOPBACK, Proxy, RedisServer
from harness.site import TIMEOUT_SECONDS, reach, until
from replayforge.protocol.keys import Keys
from replayforge.service.host.processes import ProcessRef

MODULE = "harness.fault_envs"
CUT_SECONDS = 30


def serve(site, **settings):
    site.environment["PYTHONPATH"] = str(CHECKOUT)
    return site.serve(**{"allowed_modules": MODULE, "cores": 64} | settings)


def small_spec(env, env_steps=400, **kwargs):
    return {
        "env": {"id": f"{MODULE}:{env}-v0", "kwargs": kwargs},
        "agent": {"type": "dqn", "batch_size": 32, "network": {"hidden": [16]}},
        "replay": {"warmup_steps": 100, "samples_per_insert": 4, "priority_exponent": 0.5},
        "actors": {"envs": 1},
        "evaluation": {"every_env_steps": max(200, env_steps // 20), "episodes": 2},
        "checkpoint": {"every_seconds": 1},
        "stop": {"env_steps": env_steps},
    }


class Rig:
    """Runs one experiment at a time. A fault's method returns once the controller has reacted."""

    def __init__(self, site, **settings):
        self.site = site
        self.redis = RedisServer(site.root.with_name("redis"))
        self._proxy = Proxy(self.redis.port)
        self._settings = {"redis_url": f"redis://{LOOPBACK}:{self._proxy.port}"} | settings
        self.step_logs = site.root / "step_logs"
        self.step_logs.mkdir()
        self.most_updates = 0  # the highest count seen, since a rollback lowers it
        self.start_controller()

    def close(self):
        """Returns the processes that were left behind."""
        self._proxy.restore()
        leftovers = self.site.close()
        self._proxy.close()
        self.redis.close()
        return leftovers

    def start_controller(self):
        self.controller, self.client = serve(self.site, **self._settings)

    def numbered_spec(self, env_steps):
        return small_spec("Numbered", env_steps, step_logs=str(self.step_logs))

    def submit(self, spec):
        self.run = self.client.submit(spec)["id"]

    @property
    def files(self):
        return self.site.data / "artifacts" / "experiments" / self.run

    @contextmanager
    def slow_actors(self):
        """Slows the actors down, so that the run does not end in the middle of a fault."""
        (self.step_logs / SLOW_FILE).touch()
        yield
        (self.step_logs / SLOW_FILE).unlink()

    def reach(self, condition):
        def check(experiment):
            self.most_updates = max(self.most_updates, experiment["progress"]["updates"])
            return condition(experiment)

        return reach(self.client, self.run, check)

    def pids(self, experiment=None):
        workers = (experiment or self.client.get(self.run))["workers"]
        return {f"{w['role']}-{w['index']}": w["pid"] for w in workers if w["role"] != "probe"}

    def events(self, level=None):
        return [e for e in self.client.events(self.run) if level in (None, e["level"])]

    def checkpointed_updates(self):
        saved = [x for x in self.client.checkpoints(self.run) if x["kind"] == "checkpoint"]
        return saved[-1]["updates"] if saved else 0

    def fingerprint(self):
        """A value that changes whenever an actor or a learner writes to a file or to Redis."""
        keys, server = Keys.of(self.run), self.redis.client
        files = {f: f.stat().st_mtime_ns for f in self.files.rglob("*") if f.is_file()}
        counters = server.hmget(keys.state, "env_steps", "updates", "policy_version")
        return files, counters, [server.dump(key) for key in (keys.chunks, keys.policy)]

    def until_training(self):
        """Waits until every worker is running, and then until steps and updates have grown."""
        lowest = self.reach(lambda e: e["state"] == "running" and all(self.pids(e).values()))
        lowest = {name: lowest["progress"][name] for name in ("env_steps", "updates")}

        def has_grown(experiment):
            lowest.update({k: min(v, experiment["progress"][k]) for k, v in lowest.items()})
            return all(experiment["progress"][name] > count for name, count in lowest.items())

        return self.reach(has_grown)

    def until_replaced(self, name, pid):
        self.reach(lambda experiment: self.pids(experiment).get(name) not in (None, pid))

    def signal(self, name, number):
        pid = self.pids()[name]
        psutil.Process(pid).send_signal(number)
        self.until_replaced(name, pid)

    def freeze_in_a_checkpoint(self):
        """Freezes the learner while it writes a checkpoint. Returns it and the partial file."""
        learner = psutil.Process(self.pids()["learner-0"])
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            for partial in self.files.glob("checkpoints/*.partial"):
                learner.suspend()
                until(lambda: learner.status() == psutil.STATUS_STOPPED)
                if partial.exists():
                    return learner, partial
                learner.resume()
            time.sleep(0.0002)
        raise AssertionError("no checkpoint was caught half written")

    def kill_in_a_checkpoint(self):
        learner, partial = self.freeze_in_a_checkpoint()
        learner.kill()
        self.until_replaced("learner-0", learner.pid)
        return partial

    def kill_controller(self, meanwhile=lambda: None):
        self.controller.kill()
        self.controller.wait()
        meanwhile()
        self.start_controller()

    def lose_track_of(self, *processes):
        """Makes the controller take live workers for dead, as when their machine drops out."""

        def forget():
            for file in self.site.data.glob(f"workers/{self.run}/*.pid"):
                if ProcessRef.parse(file.read_text()).pid in [p.pid for p in processes]:
                    file.unlink()

        self.kill_controller(forget)

    def cut_redis_off(self, meanwhile=lambda: None):
        restore_at = time.monotonic() + CUT_SECONDS
        self._proxy.cut()
        meanwhile()
        time.sleep(max(0, restore_at - time.monotonic()))
        self._proxy.restore()

    def empty_redis(self):
        with self._starting_over():
            self.redis.client.flushall()

    def restart_redis(self):
        with self._starting_over():
            self.redis.close()
            self.redis.snapshot.unlink(missing_ok=True)
            self.redis.start()

    def restore_older_redis(self):
        self.redis.client.save()
        self.until_training()
        with self._starting_over():
            self.redis.close()
            self.redis.start()

    def interrupt_controller(self, meanwhile=lambda: None):
        with self._starting_over():
            self.controller.send_signal(signal.SIGINT)
            assert self.controller.wait(TIMEOUT_SECONDS) == 0
            assert self.site.processes() == []
            meanwhile()
            self.start_controller()

    @contextmanager
    def _starting_over(self):
        """Waits, after the block, until the learner has been replaced."""
        pid = self.pids()["learner-0"]
        yield
        self.until_replaced("learner-0", pid)
