"""The zip format of artifacts."""

import itertools
import zipfile

from replayforge.protocol.artifacts import pack, unpack


def test_no_flipped_bit_gets_past_unpacking_or_gives_another_error():
    files = {"manifest.json": b"{}", "a": b"some bytes"}
    content, refused = pack(files), 0
    for place, bit in itertools.product(range(len(content)), range(8)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << bit
        try:
            assert unpack(bytes(damaged)) == files
        except zipfile.BadZipFile:
            refused += 1
    assert refused > len(content)
