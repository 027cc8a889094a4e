"""Checks that a spec imports only its own `code`, and the modules that the operator allows."""

import sys
from collections.abc import Collection, Mapping, Sequence

from replayforge.api_schema.parsing.problems import Fault, InvalidInput

_ALWAYS_ALLOWED = "gymnasium.wrappers"
_MAX_SHOWN_MODULES = 5


def check_modules(
    modules: Mapping[str, str],  # module names, by the spec field that gives each
    allowed: Sequence[str],
    setting: str = "the controller's REPLAYFORGE_ALLOWED_MODULES",
    uploaded: Collection[str] | None = None,  # the modules in the spec's `code`
) -> None:
    prefixes = tuple(f"{prefix}." for prefix in (*allowed, _ALWAYS_ALLOWED))
    faults = [
        Fault(field=field, message=message)
        for field, module in modules.items()
        if not f"{module}.".startswith(prefixes) and (message := _refuse(module, setting, uploaded))
    ]
    if faults:
        raise InvalidInput(faults)


def _refuse(module: str, setting: str, uploaded: Collection[str] | None) -> str | None:
    if uploaded is None:
        return f"the module {module} is not allowed; add it to {setting}"
    if module in uploaded:
        is_hidden = (name := module.partition(".")[0]) in sys.stdlib_module_names
        return f"Python's own module {name} hides yours; rename it" if is_hidden else None
    if "__init__" in uploaded:
        advice = "That folder is itself a package, so upload it under its name"
    else:
        shown = sorted(uploaded, key=lambda name: (name.count("."), name))[:_MAX_SHOWN_MODULES]
        more = ", and more" * (len(uploaded) > len(shown))
        advice = f"Its modules are: {', '.join(shown) or 'none'}{more}"
    return f"the module {module} is not in the spec's `code`, nor in {setting}. {advice}"
