"""Named tokens, and their roles."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from replayforge.api_schema.base import SpecModel, composed

ADMIN = "admin"  # the name of the controller's own token

Owner = Annotated[str, Field(description="The name of the token that made it.")]


class TokenRole(StrEnum):
    """A `viewer` reads. A `member` also submits, and changes what it owns. An `admin` does all."""

    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name := composed(name)):
        raise ValueError("should be one word of up to 64 characters, such as ops or ci@plant-2")
    return name


class TokenRequest(SpecModel):
    name: Annotated[str, AfterValidator(_check_name)] = Field(
        description="Up to 64 letters, digits and `_.@+-`.", examples=["ops"]
    )
    role: TokenRole


class TokenEntry(BaseModel):
    name: str
    role: TokenRole
    created_at: datetime
    created_by: str


class NewToken(TokenEntry):
    token: str = Field(description="The secret. It is shown this once, and stored only as a hash.")


class Identity(BaseModel):
    name: str = Field(description="The name of the caller's token.")
    role: TokenRole


class NewSession(Identity):
    key: str = Field(description="Send it as `X-Replayforge-Key`. The cookie opens nothing alone.")


class Ticket(BaseModel):
    ticket: str = Field(description="Takes the place of the token in one `POST /v1/session`.")
