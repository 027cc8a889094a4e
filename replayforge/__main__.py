import sys

# `python -m` puts the working folder first, where a `random.py` would hide Python's own.
if not sys.flags.safe_path:
    del sys.path[0]

from replayforge.cli import main

main()
