"""The tree of an action: Dicts and Tuples over arrays."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Path = tuple[str | int, ...]  # the Dict keys and Tuple indices that lead to a part
ArrayType = Literal["discrete", "multi_discrete", "multi_binary", "box"]


class ActionArray(BaseModel):
    """Each element is a choice or an amount. The lists are flat, with one entry per element."""

    type: ArrayType
    shape: list[int]
    dtype: str
    low: list[float]
    high: list[float]
    options: list[int] = Field(description="How many options a choice has; 0 for an amount.")

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def mask_size(self) -> int:
        return sum(self.options)

    @property
    def is_whole(self) -> bool:
        return not self.dtype.startswith("float")

    def arrays(self, path: Path = ()) -> Iterator[tuple[Path, "ActionArray"]]:
        yield path, self

    def assemble(self, values: Iterator[Any]) -> Any:
        return next(values)


class ActionGroup(BaseModel):
    type: Literal["dict", "tuple"]
    keys: list[str | int] = Field(description="A Dict's keys in its order, or a Tuple's indices.")
    parts: list["ActionPart"]

    @property
    def mask_size(self) -> int:
        return sum(part.mask_size for part in self.parts)

    def arrays(self, path: Path = ()) -> Iterator[tuple[Path, ActionArray]]:
        for key, part in zip(self.keys, self.parts, strict=True):
            yield from part.arrays((*path, key))

    def assemble(self, values: Iterator[Any]) -> Any:
        """Nests one value for each of `arrays` in the environment's containers."""
        parts = [part.assemble(values) for part in self.parts]
        return tuple(parts) if self.type == "tuple" else dict(zip(self.keys, parts, strict=True))


ActionPart = Annotated[ActionArray | ActionGroup, Field(discriminator="type")]


def dotted(root: str, path: Path) -> str:
    return ".".join([root, *map(str, path)])
