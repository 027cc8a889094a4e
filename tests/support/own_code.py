"""Folders and zips of a user's code."""

import io
import warnings
import zipfile

# An episode has one step. Whatever the action, it pays the price in a data file plus `BONUS`, plus
# 100 if an earlier process has written into this folder.
SHOP = """
import os
import pathlib

import gymnasium

BONUS = {bonus}
IS_USED = pathlib.Path("used").exists() and pathlib.Path("used").read_text() != str(os.getpid())
pathlib.Path("used").write_text(str(os.getpid()))


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.pay = float(pathlib.Path("data/price.txt").read_text()) + BONUS + 100 * IS_USED

    def reset(self, *, seed=None, options=None):
        return [0], {{}}

    def step(self, action):
        return [0], self.pay, True, False, {{}}
"""


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_shop(folder, price, bonus):
    return write_files(folder, {"shop.py": SHOP.format(bonus=bonus), "data/price.txt": str(price)})


def zip_of(*entries, compression=zipfile.ZIP_DEFLATED):
    """Each entry is a name or a `ZipInfo`, and its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a repeated name
        for entry, content in entries:
            archive.writestr(entry, content)
    return buffer.getvalue()
