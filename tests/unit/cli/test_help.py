"""What `--help` shows a newcomer."""

import pytest
import typer.main
from typer.testing import CliRunner

from replayforge.cli.app import app


def walk(command, path=()):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, (*path, name))


COMMANDS = dict(walk(typer.main.get_command(app)))


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_explains_every_parameter_and_shows_no_value_for_a_flag(path):
    result = CliRunner().invoke(app, [*path, "--help"], terminal_width=78)
    assert result.exit_code == 0 and "<bool>" not in result.output
    assert COMMANDS[path].help and all(parameter.help for parameter in COMMANDS[path].params)
    summaries = result.output.partition("Commands:")[2].splitlines()
    assert [line for line in summaries if line.endswith("...")] == []


def test_a_usage_error_exits_with_2_and_suggests_the_option():
    result = CliRunner().invoke(app, ["run", "spec.yaml", "--inlin"])
    assert result.exit_code == 2 and "--inline" in result.output
