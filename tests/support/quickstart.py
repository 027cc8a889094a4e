"""Follows the manual's quick start word for word, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from harness import CHECKOUT

PAGE = (CHECKOUT / "docs/quickstart.md").read_text()
FILES = dict(re.findall(r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))


class Printed(NamedTuple):
    training: str
    evaluation: str
    export: str
    action: str


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def follow(site, files=FILES):
    for name, content in files.items():
        (site.root / name).write_text(content)
    del site.environment["PYTHONPATH"]
    site.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        done = subprocess.run(
            command, cwd=site.root, env=site.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    printed = [run("bash", "-e", "-c", script) for script in blocks("sh")]
    return Printed(*printed, run("python", "-c", blocks("python")[-1]))
