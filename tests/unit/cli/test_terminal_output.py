from replayforge.cli.display import printable


def test_output_cannot_drive_the_terminal():
    assert printable("a\x1b[2Jb\tc\n") == "a\\x1b[2Jb\tc\n"
