"""The `token` commands and their options."""

from enum import StrEnum
from typing import Annotated

import typer

from replayforge.cli.options import AsJson

app = typer.Typer(no_args_is_help=True, help="Give colleagues tokens of their own. For admins.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose token it is.")]


class Role(StrEnum):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


@app.command()
def create(
    name: Name,
    role: Annotated[
        Role,
        typer.Option(help="A viewer reads. A member also submits, and changes what they own."),
    ] = Role.MEMBER,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print it this once."""
    from replayforge.cli import tokens

    tokens.create(name, role.value, as_json)


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens, newest first."""
    from replayforge.cli import tokens

    tokens.list_tokens(as_json)


@app.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """Refuse a token from now on. Its experiments go on."""
    from replayforge.cli import tokens

    tokens.revoke(name, as_json)
