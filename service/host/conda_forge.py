"""Installs programs from conda-forge, once, and without root."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

logger = logging.getLogger(__name__)


def install(name: str, specs: Sequence[str], parent: Path | None = None) -> Path:
    """Installs into `parent`/`name`, by default in the user's cache. Put a version in `name`."""
    parent = parent or platformdirs.user_cache_path("replayforge", ensure_exists=True)
    prefix = parent / name
    installed = prefix / ".installed"
    with FileLock(parent / f"{name}.lock"):
        if not installed.exists():
            logger.warning("Installing %s from conda-forge into %s", name, prefix)
            try:
                asyncio.run(_install(specs, prefix))
            except Exception as error:  # rattler's errors share no base class
                raise OSError(f"could not install {name} ({error})") from error
            installed.touch()
    return prefix


async def _install(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=packages)
    await rattler.install(records, prefix, show_progress=False)
