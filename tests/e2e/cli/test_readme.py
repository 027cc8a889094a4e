"""Runs the README's commands exactly as written, in a temporary home folder."""

import json
import re
import subprocess
import sys

import platformdirs
import pytest
from PIL import Image

from harness import CHECKOUT


def blocks(language):
    text = (CHECKOUT / "README.md").read_text()
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def shell(site):
    """Runs a script as a new user would: with no settings, and the default data folder."""
    site.data = site.root / ".local/share/replayforge"
    site.environment |= {"HOME": str(site.root), "XDG_CACHE_HOME": platformdirs.user_cache_dir()}
    for name in ("REPLAYFORGE_DATA_DIR", "XDG_DATA_HOME", "PYTHONPATH", "TF_CPP_MIN_LOG_LEVEL"):
        site.environment.pop(name, None)
    for name in (".venv", "examples"):
        (site.root / name).symlink_to(CHECKOUT / name)

    def run(script, folder=site.root):
        command = ["bash", "-e", "-c", script]
        done = subprocess.run(
            command, cwd=folder, env=site.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_make_demo_solves_cartpole(shell):
    demo, test = blocks("sh")[0].splitlines()
    assert test.startswith("make test ")  # not run, since this test is part of it
    assert float(re.search(r"Final return: ([\d.]+)", shell(demo, CHECKOUT))[1]) > 400


def test_the_walkthrough_ends_in_a_plot_a_video_and_a_policy(site, shell):
    [spec], [script], [_, _, usage] = blocks("yaml"), blocks("python"), blocks("sh")
    short_spec = spec.replace("50000}", "200}") + "evaluation: {max_episode_steps: 20}\n"
    (site.root / "acrobot.yaml").write_text(short_spec)
    printed = shell(f"exec 2>&1\n{usage}")
    assert printed.startswith("The spec is valid")  # with no banner from TensorFlow
    assert "Trained weights" in printed and "Return over 10 episodes" in printed
    assert [Image.open(site.root / f"swing.{x}").format for x in ("png", "gif")] == ["PNG", "GIF"]
    subprocess.run([sys.executable, "-c", script], cwd=site.root, check=True)


def test_curl_submits_an_experiment(site, shell):
    _, curl, _ = blocks("sh")
    _, client = site.serve()  # on a free port, since 8000 may be in use
    port = client._http.base_url.port
    submitted = json.loads(shell(curl.replace(":8000", f":{port}")))
    assert client.wait(client.cancel(submitted["id"])["id"])["name"] == "cartpole"
