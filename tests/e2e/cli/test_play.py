import shutil

import av
import numpy as np
import pytest
from PIL import Image

from tests.stored.make import HERE

CARTPOLE_RUN = HERE / "format-1-suspended/data/artifacts/experiments/e71a8f73fe7b"


def test_play_scores_a_zip_and_records_its_first_episode(site):
    shutil.copy(CARTPOLE_RUN / "policies/best.zip", site.root / "policy.zip")
    played = site.json("play", "policy.zip", "--episodes", 3, "--record", "film.gif")
    returns = played["returns"]  # CartPole pays 1 for each step
    assert played["mean_return"] == played["mean_length"] == pytest.approx(np.mean(returns))
    gif = Image.open(site.root / "film.gif")
    assert gif.size == (600, 400) and 1 < gif.n_frames <= returns[0] + 1
    assert site.json("play", "policy.zip", "--record", "film.mp4")["returns"][:3] == returns
    with av.open(site.root / "film.mp4") as video:
        assert len(list(video.decode())) == returns[0] + 1
    assert ".gif or .mp4" in site.cli("play", "policy.zip", "--record", "a.avi", code=1).stderr
