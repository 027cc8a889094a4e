"""Writes an environment's rendered frames as a GIF or an MP4."""

import importlib.util
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

_MIN_SIDE = 200  # pixels; a smaller frame is enlarged by a whole factor
_MAX_GIF_FPS = 50  # viewers play a faster GIF at only 10 frames a second


def writer_for(path: Path) -> Callable[[Iterable[Any], float], None]:
    """Picks the writer for a path, and refuses a bad path before any episode is played."""
    writers = {".gif": _write_gif, ".mp4": _write_mp4}
    if (suffix := path.suffix.lower()) not in writers:
        raise ValueError(f"--record should end in .gif or .mp4, not {path.name!r}")
    if suffix == ".mp4" and importlib.util.find_spec("av") is None:
        raise ValueError("an MP4 needs Replayforge's `video` extra; a GIF needs none")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    return partial(writers[suffix], path)


def _write_gif(path: Path, frames: Iterable[Any], fps: float) -> None:
    stride = math.ceil(fps / _MAX_GIF_FPS)
    images = map(_as_image, islice(frames, 0, None, stride))
    milliseconds = 10 * round(100 * stride / fps)  # a GIF counts in hundredths of a second
    next(images).save(path, save_all=True, append_images=images, duration=milliseconds, loop=0)


def _write_mp4(path: Path, frames: Iterable[Any], fps: float) -> None:
    import av

    images = map(_as_image, frames)
    first = next(images)
    with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("h264", rate=Fraction(fps).limit_denominator(1000))
        # H.264 needs an even width and height.
        stream.width, stream.height = (side + side % 2 for side in first.size)
        for image in chain([first], images):
            video.mux(stream.encode(av.VideoFrame.from_image(image)))
        video.mux(stream.encode())


def _as_image(frame: Any) -> Image.Image:
    pixels = np.asarray(frame)
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise ValueError("the environment's render() gave no RGB image in render_mode rgb_array")
    if pixels.dtype.kind == "f":  # float pixels, such as MinAtar's, run from 0 to 1
        pixels = pixels.clip(0, 1) * 255
    image = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    factor = math.ceil(_MIN_SIDE / max(image.size))
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
