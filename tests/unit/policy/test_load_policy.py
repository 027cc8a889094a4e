import zipfile

import pytest

from replayforge import load_policy


def test_a_file_that_is_no_policy_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "policy.zip"
    path.write_text("not a zip")
    with pytest.raises(ValueError, match="not a whole Replayforge policy"):
        load_policy(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format_version": 99, "position": {}}')
    with pytest.raises(ValueError, match="format 99; upgrade"):
        load_policy(path)
