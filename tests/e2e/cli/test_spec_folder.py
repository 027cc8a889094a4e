"""A task in a folder of its own, with a spec of two lines, used from another working folder."""

import pytest

SHOP = """
import gymnasium
import helpers

class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prices):
        self.price = helpers.read(prices)

    def reset(self, *, seed=None, options=None):
        return [0], {}

    def step(self, action):
        return [0], self.price, False, False, {}
"""
FILES = {
    "shop.py": SHOP,
    "helpers.py": "def read(path): return float(open(path).read())",
    "price.txt": "7",
    "shop.yaml": 'env: {import: "shop:Shop", kwargs: {prices: price.txt}, max_episode_steps: 3}\n'
    "stop: {env_steps: 60}",
}
SMALL = ("--set", "agent.network.hidden=[8]", "--set", "name=shop")
HIDING = ("random.py", "queue.py", "redis.py")


@pytest.fixture
def folder(site):
    del site.environment["PYTHONPATH"]
    (folder := site.root / "my task").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for name in HIDING:
        for place in (folder, site.root):
            (place / name).write_text("raise SystemExit('imported')")
    return folder


def test_a_run_and_its_play_find_the_code_and_its_files(site, folder):
    assert "Picked " in site.cli("run", "my task/shop.yaml", *SMALL).stdout
    assert site.json("play", "shop", "--episodes", 1)["returns"] == [21]


@pytest.mark.exhaustive
def test_a_resume_finds_the_code_and_keeps_the_agent(site, folder):
    site.cli("run", "my task/shop.yaml", *SMALL, "--inline")
    experiment = site.json("resume", "shop", "--inline", "--set", "stop.env_steps=90")
    assert (experiment["progress"]["env_steps"], experiment["progress"]["final_return"]) == (90, 21)
    assert site.cli("logs", "shop").stdout.count("Picked ") == 1


@pytest.mark.exhaustive
def test_a_sweep_finds_the_code(site, folder):
    base = "".join(f"  {line}\n" for line in FILES["shop.yaml"].splitlines())
    (folder / "sweep.yaml").write_text(f"base:\n{base}grid: {{agent.gamma: [0.5]}}")
    [setting] = site.json("sweep", "run", "my task/sweep.yaml")["summary"]
    assert setting["scores"] == [21]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.import=queue:Queue", "queue.py is hidden by Python's own module queue; rename it"),
        ("env.import=redis:Shop", "your redis.py has the name of an installed module"),
        ("env.kwargs.prices=absent.txt", "relative paths start at {folder}"),
    ],
)
def test_what_is_not_found_there_is_explained(site, folder, override, message):
    failed = site.cli("validate", "my task/shop.yaml", "--set", override, code=1)
    assert message.format(folder=folder) in failed.stderr


def test_a_serving_controller_keeps_to_its_own_path_and_list(site, folder):
    site.serve(allowed_modules="shop")
    unlisted = site.cli("run", "my task/shop.yaml", "--set", "env.import=helpers:read", code=1)
    assert "the module helpers is not allowed" in unlisted.stderr
    message = site.json("run", "my task/shop.yaml", code=1)["message"]
    assert "No module named 'shop'" in message
    assert "needs the folder as the spec's `code`, or on its own PYTHONPATH" in message
