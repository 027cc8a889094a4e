"""Specs as text: the examples, a check of a draft, and stored specs as YAML."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from replayforge.api_schema.drafts import DraftCheck, DraftKind, Example
from replayforge.api_schema.parsing.documents import parse_document, with_lines
from replayforge.api_schema.parsing.problems import Fault, InvalidInput, validate
from replayforge.api_schema.parsing.writing import as_yaml
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.references import References, read_spec
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.experiments import check_allowed
from replayforge.service.api.inputs import YAML, DocumentText
from replayforge.service.api.sweeps import SweepDep, checked_variants, get_sweep

_EXAMPLES = Path(str(files("replayforge")), "examples")
_TEXT = {YAML: {"schema": {"type": "string"}}}
_MAPPING: dict[int | str, Any] = {200: {"content": {YAML: {"schema": {"type": "object"}}}}}

router = APIRouter(prefix="/v1", tags=["Specs"], responses=documented(401, 503))


class _YamlText(Response):
    media_type = YAML


@router.get("/examples")
def list_examples(context: ContextDep) -> Page[Example]:
    """The example specs and sweeps, without those that this controller would refuse. Some need an
    extra package or a dataset, which their comments name."""
    return Page(items=[example for example, document in _examples() if _fits(context, document)])


@router.post(
    "/specs/check",
    responses=documented(413),
    openapi_extra={"requestBody": {"required": True, "content": _TEXT}},
)
def check_draft(context: ContextDep, text: DocumentText) -> DraftCheck:
    """Checks a spec or a sweep, in YAML or JSON, and stores nothing. Errors come with a 200."""
    document, faults = None, []
    try:
        document = parse_document(text)
        context.store.resolve(_check(context, document))
    except InvalidInput as error:
        faults = error.faults
    except HTTPException as refusal:  # the controller takes no uploaded code
        field = "base.code" if _kind(document) == "sweep" else "code"
        faults = [Fault(field=field, message=refusal.detail)]
    return DraftCheck(kind=_kind(document), errors=with_lines(faults, text))


@router.get(
    "/experiments/{id}/spec", response_class=_YamlText, responses=_MAPPING | documented(404, 422)
)
def get_spec(
    record: RecordDep,
    form: Annotated[
        Literal["submitted", "clone", "resolved"],
        Query(
            description="As it was sent, if that was kept; the same, but fixed to the datasets and "
            "initial weights that it took; or with every default resolved."
        ),
    ] = "submitted",
) -> _YamlText:
    """The experiment's spec as YAML, which can be submitted again."""
    if form == "clone":
        return _YamlText(as_yaml(record.resubmission()))
    document = record.submitted_spec if form == "submitted" else None
    return _YamlText(as_yaml(document or record.spec.model_dump(mode="json")))


@router.get(
    "/sweeps/{id}/spec", response_class=_YamlText, responses=_MAPPING | documented(404, 409, 422)
)
def get_winning_spec(context: ContextDep, sweep: SweepDep) -> _YamlText:
    """The sweep's `best_spec` as YAML. 409 until a setting has a score."""
    if not (document := get_sweep(context, sweep).best_spec):
        raise HTTPException(409, "the sweep has no score so far, and so no winner")
    return _YamlText(as_yaml(document))


def _kind(document: Any) -> DraftKind:
    return "sweep" if isinstance(document, dict) and "base" in document else "experiment"


def _check(context: Context, document: Any) -> References:
    """Raises `InvalidInput`, or returns the references that are left to look up."""
    if _kind(document) == "experiment":
        spec, references = read_spec(document, context.store.find_spec)
        check_allowed(spec, context)
        return references
    return checked_variants(validate(SweepSpec, document), context)[0].references


def _fits(context: Context, document: Any) -> bool:
    try:
        _check(context, document)
    except InvalidInput:
        return False
    return True


@cache
def _examples() -> list[tuple[Example, Any]]:
    texts = {
        path.relative_to(_EXAMPLES).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(_EXAMPLES.rglob("*.yaml"))
    }
    return [(Example(name=name, text=text), parse_document(text)) for name, text in texts.items()]
