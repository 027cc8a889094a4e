import pytest

from replayforge.service.host.own_code import OwnCode
from tests.support.own_code import write_files


def test_packing_says_what_it_left_out(tmp_path):
    files = {".git/HEAD": "", ".gitignore": "scratch/**", "scratch/e/shop.py": "", ".env": ""}
    task, own = write_files(tmp_path / "task", files), OwnCode(tmp_path / "data", "s3://bucket")
    code, note = own.pack(task)
    assert note == ". Left out: scratch/e/, .env (a line `!NAME` in .replayforgeignore packs one)"
    assert own.packed_ids() == {code.id}
    with pytest.raises(ValueError, match=r"no files\. Left out: shop\.py \(a line `!NAME`"):
        own.pack(task / "scratch/e")
