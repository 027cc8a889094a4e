"""Turns validation errors into faults: the field that is wrong, and why."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

Model = TypeVar("Model", bound=BaseModel)
BUILT_IN_TAG, PLUGIN_TAG = "<built-in>", "<plug-in>"  # the two sides of the union of agents
_MAX_FAULTS = 20
_TYPO_SIMILARITY = 0.85  # keys at least this alike differ only by a typo


class Fault(BaseModel):
    field: str = Field(
        description="The dotted path of the field at fault; empty for the whole document.",
        examples=["agent.gama"],
    )
    message: str = Field(examples=["unknown key; did you mean gamma?"])
    line: int | None = Field(
        None, description="The field's line number, if the document has several lines."
    )

    def __str__(self) -> str:
        place = f"line {self.line}" if self.line else ""
        return ": ".join(filter(None, [place, self.field, self.message]))


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["agent.gama: unknown key; did you mean gamma?"])
    errors: list[Fault] = Field([], description="The fields at fault, if any.")


class InvalidInput(ValueError):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)[:_MAX_FAULTS]
        super().__init__("\n".join(map(str, self.faults)))


def invalid(field: str, message: str, line: int | None = None) -> InvalidInput:
    return InvalidInput([Fault(field=field, message=message, line=line)])


def validate(model: type[Model], document: Any) -> Model:
    """`model_validate`, raising `InvalidInput`."""
    try:
        return model.model_validate(document, extra="forbid")
    except ValidationError as error:
        details = error.errors(include_url=False)
        # A misspelt key explains a missing one, so it goes first.
        details.sort(key=lambda detail: detail["type"] != "extra_forbidden")
        faults = (_explain(model, document, detail) for detail in details[:_MAX_FAULTS])
        raise InvalidInput(faults) from None


def _explain(root: type[BaseModel], document: Any, detail: ErrorDetails) -> Fault:
    path, known_keys = _locate(root, detail["loc"])
    context, given = detail.get("ctx", {}), detail["input"]
    message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    match detail["type"]:
        case "conflict":
            path.append(context["field"])
        case "extra_forbidden":
            message = f"unknown key; {_advise(path, known_keys, _paths([root], document))}"
        case "missing":
            message = "is required"
        case "union_tag_not_found":
            path.append("type")
            message = "is required"
        case "union_tag_invalid":
            path.append("type")
            tags = context["expected_tags"].replace("'", "").split(", ")
            message = f"unknown type {context['tag'][:80]!r}; {_suggest(context['tag'], tags)}"
        case "model_type" | "model_attributes_type" | "dict_type":
            message = f"should be a mapping of keys to values, not {_describe(given)}"
        case "tuple_type":
            message = f"should be a list, not {_describe(given)}"
        case "too_long":
            message = f"should have at most {context['max_length']} items"
        case "string_type" if isinstance(given, int | float):
            message = f"should be text, but reads as {_describe(given)}; put it in quotes"
        case _ if not isinstance(given, dict | list):
            message += f" (got {_describe(given)})"
    return Fault(field=".".join(filter(None, path)), message=message)


def _locate(root: type[BaseModel], location: tuple[int | str, ...]) -> tuple[list[str], list[str]]:
    """The path as the user wrote it, without union tags, and the keys allowed at its end."""
    models, path, keys = [root], [], []
    for part in location:
        if len(models) > 1:
            if part != BUILT_IN_TAG:
                models = [model for model in models if part in _tags(model)]
            continue
        path.append(str(part)[:200])
        if models and isinstance(part, str):
            fields = {field.alias or name: field for name, field in models[0].model_fields.items()}
            keys = list(fields)
            models = models_in(fields[part].annotation) if part in fields else []
    return path, keys


def _tags(model: type[BaseModel]) -> tuple[str, ...]:
    if "type" not in model.model_fields:  # a union in a plug-in's options is tagged by class
        return (model.__name__,)
    return get_args(model.model_fields["type"].annotation) or (PLUGIN_TAG,)


def models_in(annotation: Any) -> list[type[BaseModel]]:
    if arguments := get_args(annotation):
        return [model for argument in arguments for model in models_in(argument)]
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return [annotation] if is_model else []


def _paths(
    models: list[type[BaseModel]], document: Any, above: tuple[type[BaseModel], ...] = ()
) -> Iterator[list[str]]:
    """The path of every key that the models allow. In a union, follows the document's `type`."""
    section = document if isinstance(document, dict) else {}
    named = [model for model in models if section.get("type") in _tags(model)]
    for model in named or models:
        if model in above:  # a plug-in's options may nest themselves
            continue
        for name, field in model.model_fields.items():
            key = field.alias or name
            yield [key]
            item = ["0"] if get_origin(field.annotation) in (list, tuple) else []
            for rest in _paths(models_in(field.annotation), section.get(key), (*above, model)):
                yield [key, *item, *rest]


def _advise(path: list[str], known_keys: list[str], allowed: Iterable[list[str]]) -> str:
    """Advice for an unknown key: a likely spelling, or the sections that it belongs in."""
    key = path[-1].lower()
    elsewhere = [other for other in allowed if other[:-1] != path[:-1]]
    here = get_close_matches(key, known_keys, n=1, cutoff=_TYPO_SIMILARITY)
    there = get_close_matches(
        key, {x[-1] for x in elsewhere}, n=1, cutoff=1 if here else _TYPO_SIMILARITY
    )
    if not there:
        return _suggest(path[-1], known_keys)
    found = [other for other in elsewhere if other[-1] == there[0]]
    found.sort(key=lambda other: (other[0] != path[0], len(other)))
    places = " or ".join(dict.fromkeys(map(".".join, found)))
    return f"did you mean {here[0]}, or {places}?" if here else f"it belongs at {places}"


def _suggest(word: str, choices: list[str]) -> str:
    if close := get_close_matches(word[:80].lower(), choices, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(choices)}" if choices else "no keys are allowed here"


def _describe(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return repr(value)[:80]
