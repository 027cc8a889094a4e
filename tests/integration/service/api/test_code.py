"""Uploaded code on a real server, with no reconciler behind it."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from replayforge import ApiError, Client
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import State
from replayforge.cli import training
from replayforge.cli.app import app
from replayforge.client import fetch_code, send_code
from replayforge.protocol.code_zip import MAX_ZIP_BYTES, CodeZip
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from replayforge.workers.runtime.errors import FileDamaged
from replayforge.workers.runtime.working_copy import stored_code
from tests.support.own_code import write_files, zip_of

TOKEN = "a-test-token"
SPEC = {"env": {"import": "shop:Shop"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server, which commands then use. A test's servers share their folders."""
    with ExitStack() as stack:

        def start(allow_code=True, database="server.db"):
            places = {"data_dir": tmp_path / "data", "artifacts_url": str(tmp_path / "artifacts")}
            places["database_url"] = f"sqlite:///{tmp_path / database}"
            context = stack.enter_context(idle_context(Settings(allow_code=allow_code, **places)))
            monkeypatch.setenv("REPLAYFORGE_URL", stack.enter_context(serving(context, TOKEN)))
            monkeypatch.setenv("REPLAYFORGE_TOKEN", TOKEN)
            return stack.enter_context(Client()), context

        yield start


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as refused:
        call(*arguments, **options)
    return refused.value.status, refused.value.detail


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def upload(client, text=""):
    return send_code(client, zip_of(("shop.py", text), ("queue.py", "")))["id"]


def test_code_is_refused_unless_the_operator_allows_it(serve):
    allowing, _ = serve()
    spec = SPEC | {"code": upload(allowing)}
    id_ = allowing.submit(spec)["id"]
    client, _ = serve(allow_code=False)
    for call, argument in [
        (lambda content: send_code(client, content), bytes(20 * 2**20)),
        (lambda code_id: fetch_code(client, code_id), spec["code"]),
        (client.submit, spec),
        (client.submit_sweep, {"base": spec}),
        (client.resume, id_),
    ]:
        status, detail = refusal(call, argument)
        assert status == 403 and "REPLAYFORGE_ALLOW_CODE=true" in detail


def test_a_spec_names_stored_code_and_imports_only_from_that(serve, tmp_path):
    client, _ = serve()
    code = upload(client, "raise SystemExit")
    assert upload(client, "raise SystemExit") == code == CodeZip(fetch_code(client, code)).id
    assert [path.stem for path in tmp_path.glob("artifacts/code/*.zip")] == [code]
    assert client.submit(SPEC | {"code": code})["spec"]["code"] == code
    assert "shop" not in sys.modules
    for change, message in [
        ({"code": "0" * 64}, "code: no code has the id"),
        ({"code": "./my_env"}, "only the command line takes a folder"),
        ({"env": {"import": "shops:Shop"}}, "is not in the spec's `code`"),
        ({"env": {"import": "os:system"}}, "Its modules are: queue, shop"),
        ({"env": {"import": "queue:Queue"}}, "Python's own module queue hides yours"),
    ]:
        status, detail = refusal(client.submit, SPEC | {"code": code} | change)
        assert status == 422 and message in detail
    assert refusal(fetch_code, client, "0" * 64)[0] == 404
    assert refusal(send_code, client, zip_of(("../a.py", "")))[0] == 422
    assert refusal(send_code, client, zip_of(*((str(n), "") for n in range(10_001))))[0] == 413
    with (tmp_path / "large.zip").open("w+b") as file:
        file.truncate(MAX_ZIP_BYTES + 1)
        url, headers = os.environ["REPLAYFORGE_URL"], {"Authorization": f"Bearer {TOKEN}"}
        assert httpx.post(f"{url}/v1/code", content=file, headers=headers).status_code == 413


def test_a_spec_without_code_is_stored_and_hashed_without_the_field():
    assert "code" not in ExperimentSpec.model_validate(SPEC).model_dump()


def test_a_worker_refuses_a_changed_snapshot_until_an_upload_mends_it(serve, tmp_path):
    client, _ = serve()
    code, url = upload(client), str(tmp_path / "artifacts")
    (stored := Path(url, "code", f"{code}.zip")).write_bytes(zip_of(("shop.py", "edited")))
    with pytest.raises(FileDamaged, match=r"is damaged .* upload the same files again"):
        stored_code(url, code)
    stored.unlink()
    with pytest.raises(FileDamaged, match="is missing"):
        stored_code(url, code)
    assert stored_code(url, upload(client)).id == code


def test_code_is_erased_only_when_nothing_has_named_it_for_a_day(serve, tmp_path):
    (client, context), (neighbour, _) = serve(), serve(database="neighbour.db")
    names = ("run", "sweep", "shared", "checked", "unused")
    ids = {name: upload(client, name) for name in names}
    run = client.submit(SPEC | {"code": ids["run"]})["id"]
    upload(neighbour, "shared")
    search = {"trials": 2, "space": {"agent.n_step": {"choices": [1, 3]}}}
    client.submit_sweep({"base": SPEC | {"code": ids["sweep"]}, "search": search})
    for record in context.store.unsettled():  # so that only the search's base names the code
        if record.id != run:
            context.store.remove(record.id)

    def kept_after_an_upload():
        upload(client)
        return {name for name in names if list(tmp_path.glob(f"artifacts/code/{ids[name]}.zip"))}

    assert kept_after_an_upload() == set(names)
    for path in tmp_path.glob("artifacts/code/*"):
        os.utime(path, (0, 0))
    client.submit(SPEC | {"code": ids["checked"]}, dry_run=True)
    neighbour.submit(SPEC | {"code": ids["shared"]})
    upload(neighbour)  # its database names none of the others, and must erase none
    assert kept_after_an_upload() == {"run", "sweep", "shared", "checked"}
    context.store.remove(run)
    assert kept_after_an_upload() == {"sweep", "shared", "checked"}


def test_commands_pack_the_folder_that_a_file_names(serve, tmp_path):
    client, _ = serve()
    files = {"shop/shop.py": "mine", "shop/data/token": "", "shop/data/replayforge.db": ""}
    spec = SPEC | {"code": "./shop", "name": "shop: higher fee"}
    files |= {"spec.json": json.dumps(spec), "v2/shop.py": "theirs"}
    files["sweep.json"] = json.dumps({"base": spec, "grid": {"code": ["shop", "v2"]}})
    folder = write_files(tmp_path / "my task", files)
    checked = command("validate", folder / "spec.json", "--spec-only")["spec"]["code"]
    assert refusal(fetch_code, client, checked)[0] == 404  # validating sends no file's content
    code = command("submit", folder / "spec.json")["spec"]["code"]
    assert code == checked and CodeZip(fetch_code(client, code)).names == ["shop.py"]
    other = command("submit", folder / "spec.json", "--set", "code=v2")["spec"]["code"]
    assert other == client.upload_code(folder / "v2")["id"]
    members = command("sweep", "submit", folder / "sweep.json")["experiments"]
    assert [client.get(id_)["spec"]["code"] for id_ in members] == [code, other]
    for given, message in {"absent": "absent is not a folder", "shop/data": "data folder"}.items():
        with pytest.raises(ValueError, match=f"^code: .*{message}"):
            command("submit", folder / "spec.json", "--set", f"code={given}")


def test_without_a_controller_commands_take_only_code_that_was_packed_here(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(training, "Interruption", lambda: None)  # it would keep pytest's signals
    write_files(tmp_path, {"spec.json": json.dumps(SPEC | {"code": "env"}), "env/shop.py": ""})
    id_ = command("submit", spec := tmp_path / "spec.json")["id"]
    assert command("resume", id_)["state"] == "queued"
    for arguments in (["submit", spec], ["validate", spec, "--spec-only"]):
        with pytest.raises((ApiError, ValueError), match="Write shop, or give the folder"):
            command(*arguments, "--set", "env.import=env.shop:Shop")

    [mark] = tmp_path.glob("data/own-code/*")
    mark.unlink()
    with idle_context(Settings()) as context:
        context.store.save(context.store.get(id_).model_copy(update={"state": State.SUSPENDED}))
    for arguments in (["run", spec, "--set", f"code='{mark.name}'"], ["resume", id_, "--wait"]):
        with pytest.raises(ValueError, match="was not packed on this machine"):
            command(*arguments)
    assert refusal(command, "resume", id_)[0] == 403
