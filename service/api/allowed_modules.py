"""Checks that a spec imports only the modules that the operator allows."""

from collections.abc import Mapping, Sequence

from replayforge.api_schema.parsing.problems import Fault, InvalidInput

_ALWAYS_ALLOWED = "gymnasium.wrappers"


def check_modules(
    modules: Mapping[str, str],  # module names, by the spec field that gives each
    allowed: Sequence[str],
    setting: str = "the controller's REPLAYFORGE_ALLOWED_MODULES",
) -> None:
    prefixes = tuple(f"{prefix}." for prefix in (*allowed, _ALWAYS_ALLOWED))
    faults = [
        Fault(field=field, message=f"the module {module} is not allowed; add it to {setting}")
        for field, module in modules.items()
        if not f"{module}.".startswith(prefixes)
    ]
    if faults:
        raise InvalidInput(faults)
