"""Checks that a spec imports only its own `code`, and the modules that the operator allows."""

import sys
from collections.abc import Collection, Mapping, Sequence

from replayforge.api_schema.parsing.problems import Fault, InvalidInput

_ALWAYS_ALLOWED = "gymnasium.wrappers."
_MAX_SHOWN_MODULES = 5


def check_modules(
    modules: Mapping[str, str],  # module names, by the spec field that gives each
    allowed: Sequence[str],
    setting: str = "the controller's REPLAYFORGE_ALLOWED_MODULES",
    uploaded: Collection[str] | None = None,  # the modules in the spec's `code`
) -> None:
    prefixes, own = tuple(f"{prefix}." for prefix in allowed), uploaded or ()

    def refuse(module: str) -> str | None:
        if module in own:
            is_hidden = (name := module.partition(".")[0]) in sys.stdlib_module_names
            return f"Python's own module {name} hides yours; rename it" if is_hidden else None
        if f"{module}.".startswith(_ALWAYS_ALLOWED):
            return None
        if advice := _misnamed(module, own, named=modules.values()):
            return f"the module {module} is not in the spec's `code`, {advice}"
        return None if f"{module}.".startswith(prefixes) else _unknown(module, setting, uploaded)

    faults = [Fault(field=field, message=x) for field, m in modules.items() if (x := refuse(m))]
    if faults:
        raise InvalidInput(faults)


def _misnamed(module: str, uploaded: Collection[str], named: Collection[str]) -> str | None:
    """Advice, if `code` seems to hold the module under another name. Even an allowed module is
    refused then, since an installed copy would run in place of the uploaded one."""
    package = module.partition(".")[0]
    advice = f"give the folder that holds {package} as `code`"
    rename = f"If you do mean an installed {module}, rename yours"
    unused = (x for x in uploaded if not any(f"{name}.".startswith(f"{x}.") for name in named))
    for own in sorted(unused, key=lambda name: (-len(name), name)):
        if own.endswith(f".{module}"):
            return f"but {own} is. Imports start at the folder's top, so {advice}. {rename}"
        if module.endswith(f".{own}"):
            return f"but {own} is. Write {own}, or {advice}. {rename}"
    if "__init__" in uploaded and module == package and set(named).isdisjoint(uploaded):
        return f"whose folder is itself a package. Name a module inside it, or {advice}"
    return None


def _unknown(module: str, setting: str, uploaded: Collection[str] | None) -> str:
    if uploaded is None:
        return f"the module {module} is not allowed; add it to {setting}"
    shown = sorted(uploaded, key=lambda name: (name.count("."), name))[:_MAX_SHOWN_MODULES]
    more = ", and more" * (len(uploaded) > len(shown))
    return (
        f"the module {module} is not in the spec's `code`, nor in {setting}. "
        f"Its modules are: {', '.join(shown) or 'none'}{more}"
    )
