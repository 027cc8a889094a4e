"""The commands that manage named tokens."""

import sys

from replayforge.cli import display
from replayforge.cli.connection import connect
from replayforge.service.settings import Settings


def create(name: str, role: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        created = client.create_token(name, role=role)
    if as_json:
        display.print_json(created)
        return
    print(created["token"])
    print(f"{name} sets this as REPLAYFORGE_TOKEN. It is not shown again.", file=sys.stderr)


def list_tokens(as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        tokens = client.tokens()
    if as_json:
        display.print_json({"items": tokens, "next_cursor": None})
        return
    rows = (
        (x["name"], x["role"], display.local_time(x["created_at"]), x["created_by"]) for x in tokens
    )
    display.print_table(["NAME", "ROLE", "CREATED", "BY"], rows)


def revoke(name: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        client.revoke_token(name)
    if as_json:
        display.print_json({"name": name})
    else:
        print(f"Revoked {name}")
