"""The README's commands, as they stand there, in a home of their own."""

import json
import re
import subprocess
import sys

import platformdirs
from PIL import Image

from harness import CHECKOUT


def blocks(language):
    text = (CHECKOUT / "README.md").read_text()
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readme_works_from_top_to_bottom(site):
    site.data = site.root / ".local/share/replayforge"
    site.environment |= {"HOME": str(site.root), "XDG_CACHE_HOME": platformdirs.user_cache_dir()}
    for name in ("REPLAYFORGE_DATA_DIR", "XDG_DATA_HOME", "PYTHONPATH"):
        site.environment.pop(name, None)
    for name in (".venv", "examples"):
        (site.root / name).symlink_to(CHECKOUT / name)

    def shell(script, folder=site.root):
        command = ["bash", "-e", "-c", script]
        done = subprocess.run(
            command, cwd=folder, env=site.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    first, curl, usage = blocks("sh")
    demo, test = first.splitlines()
    assert test.startswith("make test ")  # which is what runs now
    assert float(re.search(r"Final return: ([\d.]+)", shell(demo, CHECKOUT))[1]) > 400

    [spec], [script] = blocks("yaml"), blocks("python")
    (site.root / "acrobot.yaml").write_text(spec.replace("50000", "1200"))
    printed = shell(usage)
    assert "Trained weights" in printed and "Return over 10 episodes" in printed
    assert [Image.open(site.root / f"swing.{x}").format for x in ("png", "gif")] == ["PNG", "GIF"]
    subprocess.run([sys.executable, "-c", script], cwd=site.root, check=True)

    _, client = site.serve()  # on a free port, since 8000 may be somebody's
    port = client._http.base_url.port
    submitted = json.loads(shell(curl.replace(":8000", f":{port}")))
    assert client.wait(client.cancel(submitted["id"])["id"])["name"] == "cartpole"
