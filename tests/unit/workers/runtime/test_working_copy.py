import importlib
import sys
from contextlib import ExitStack

import pytest

from replayforge.protocol.code_zip import CodeZip
from replayforge.workers.runtime.errors import PluginInvalid
from replayforge.workers.runtime.user_code import explain
from replayforge.workers.runtime.working_copy import WorkingCopy, require_unhidden
from tests.support.own_code import write_files, zip_of


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Another version of the package `depot` is installed."""
    write_files(tmp_path, {"depot/__init__.py": "", "depot/shop.py": "FEE = 'installed'"})
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with ExitStack() as stack:

        def make(*names):
            copy = WorkingCopy(CodeZip(zip_of(*((name, "FEE = 'own'") for name in names))))
            stack.callback(copy.close)
            return copy.path

        yield make
    for name in ("depot", "depot.shop"):
        sys.modules.pop(name, None)


def test_a_package_in_src_replaces_the_installed_one(unpack):
    require_unhidden(unpack("src/depot/__init__.py", "src/depot/shop.py"), ["depot.shop"])
    assert importlib.import_module("depot.shop").FEE == "own"


def test_a_module_that_python_would_take_from_elsewhere_is_refused(unpack):
    copy = unpack("depot/shop.py", "pytest.py")
    require_unhidden(copy, ["depot.other"])
    for module in ("depot.shop", "pytest"):
        with pytest.raises(PluginInvalid, match=f"^{module} is in .* but Python would take"):
            require_unhidden(copy, [module])


def test_a_file_that_is_missing_beside_a_module_gets_advice(unpack, monkeypatch):
    monkeypatch.chdir(copy := unpack("shop.py"))
    with pytest.raises(FileNotFoundError) as missing:
        (copy / "prices.csv").read_text()
    assert "ignored files are left out unless" in explain(missing.value)
