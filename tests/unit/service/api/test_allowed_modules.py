import pytest

from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.service.api.allowed_modules import check_modules


def check(named, uploaded):
    """Every module is allowed, as with `run`."""
    check_modules({x: x for x in named.split()}, named.split(), uploaded=uploaded.split())


@pytest.mark.parametrize(
    ("named", "uploaded", "message"),
    [
        ("depot.shop", "my-lib.depot.shop", "give the folder that holds depot as `code`"),
        ("my_env.shop", "shop", "Write shop, or give the folder that holds my_env"),
        ("my_env.shop fees", "__init__ shop fees", "Write shop, or"),
        ("my_env", "__init__ shop", "is itself a package"),
        ("queue", "queue", "Python's own module queue hides yours"),
    ],
)
def test_an_allowed_module_never_stands_in_for_an_uploaded_one(named, uploaded, message):
    with pytest.raises(InvalidInput, match=message):
        check(named, uploaded)


def test_installed_modules_go_with_uploaded_ones():
    check("shop ale_py gymnasium.wrappers", "__init__ shop wrappers old.shop")
    check("wrappers minigrid.wrappers", "wrappers")
    check("wrappers.reward minigrid.wrappers", "wrappers wrappers.reward")
    check("depot.shop", "workshop")
    with pytest.raises(InvalidInput, match="rename yours"):
        check("shop minigrid.wrappers", "shop wrappers")
