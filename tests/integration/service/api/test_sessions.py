"""Browsers' sessions and tickets, on a real server."""

import os
import re
import time
from dataclasses import replace

import httpx
import pytest

from replayforge import Client
from replayforge.cli.connection import private_client
from replayforge.client import api_address, request_ticket
from replayforge.service.api.server import own_token, serving
from replayforge.service.controller import idle_context
from replayforge.service.host.processes import ProcessRef
from replayforge.service.settings import Settings

TOKEN = "a-test-token"
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}
KEY = "X-Replayforge-Key"


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    with idle_context(Settings(data_dir=tmp_path_factory.mktemp("sessions"))) as context:
        yield context


@pytest.fixture(scope="module")
def url(context):
    with serving(context, TOKEN) as url:
        yield url


@pytest.fixture(scope="module")
def http(url):
    with httpx.Client(base_url=url, timeout=60) as http:
        http.event_hooks["response"] = [lambda _: http.cookies.clear()]
        yield http


@pytest.fixture(scope="module")
def admin(url):
    with Client(url, TOKEN) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(http, token):
    """The headers that the page would then send."""
    origin = {"Origin": str(http.base_url)}
    reply = http.post("/v1/session", headers=bearer(token) | origin).raise_for_status()
    return {"Cookie": reply.headers["set-cookie"].split(";")[0], KEY: reply.json()["key"]} | origin


def status(http, headers):
    return http.get("/v1/me", headers=headers).status_code


def test_the_cookie_and_the_key_each_open_nothing_alone(context, http):
    page, other = sign_in(http, TOKEN), sign_in(http, TOKEN)
    assert http.get("/v1/me", headers=page).json() == {"name": "admin", "role": "admin"}
    name, _, value = page["Cookie"].partition("=")
    mixed = f"{name}={other['Cookie'].partition('=')[2]}"
    halves = [{"Cookie": page["Cookie"]}, {KEY: page[KEY]}, page | {"Cookie": mixed}, bearer(value)]
    assert [status(http, headers) for headers in halves] == [401] * 4
    stored = b"".join(path.read_bytes() for path in context.settings.data_dir.glob("*.db*"))
    assert not any(secret.encode() in stored for secret in (value, page[KEY], TOKEN))


@pytest.mark.parametrize("origin", ["http://127.0.0.1:1", "https://elsewhere.test", "null"])
def test_a_change_from_another_site_or_port_is_refused(http, admin, origin):
    page, run = sign_in(http, TOKEN), admin.submit(SPEC)["id"]
    path = f"/v1/experiments/{run}/cancel"
    form = {"Cookie": page["Cookie"], "Origin": origin}
    assert http.post(path, headers=form).status_code == 401
    assert http.post(path, headers=page | form).status_code == 403
    preflight = http.options(path, headers=form | {"Access-Control-Request-Headers": KEY})
    assert not any(name.startswith("access-control") for name in preflight.headers)
    assert admin.events(run) == []
    assert http.post(path, headers=page).status_code == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_secure_behind_tls(http, scheme):
    reply = http.post("/v1/session", headers=bearer(TOKEN) | {"Origin": f"{scheme}://rl.test"})
    flags = set(reply.headers["set-cookie"].lower().split("; "))
    assert {"httponly", "samesite=strict"} <= flags and ("secure" in flags) == (scheme == "https")


def test_a_session_has_its_tokens_role_and_ends_with_it(http, admin):
    page = sign_in(http, admin.create_token("ops", role="viewer")["token"])
    assert http.post("/v1/experiments", json=SPEC, headers=page).status_code == 403
    path = f"/v1/experiments/{admin.submit(SPEC)['id']}/logs?follow=true"
    with http.stream("GET", path, headers=page) as logs:
        admin.revoke_token("ops")
        assert (logs.status_code, logs.read()) == (200, b"")
    admin.create_token("ops", role="admin")
    assert status(http, page) == 401


def test_a_session_outlives_a_restart_but_not_a_new_token_or_a_sign_out(context, http):
    page = sign_in(http, TOKEN)
    for token, expected in ((TOKEN, 200), ("rotated", 401)):
        with serving(context, token) as url:
            assert httpx.get(f"{url}/v1/me", headers=page, timeout=60).status_code == expected
    assert http.delete("/v1/session", headers=page).status_code == 204
    assert status(http, page) == 401


def test_a_ticket_opens_one_session_and_a_session_cannot_prolong_itself(http, admin):
    ticket = request_ticket(admin)
    assert status(http, bearer(ticket)) == 401
    page = sign_in(http, ticket)
    assert status(http, page) == 200
    assert http.post("/v1/session", headers=bearer(ticket)).status_code == 401
    for path in ("/v1/session", "/v1/session/tickets"):
        assert http.post(path, headers=page).status_code == 403


def test_the_page_of_a_command_that_trains_takes_the_usual_token(context, admin):
    def accepts(token, given=None, command=None):
        settings = Settings(data_dir=context.settings.data_dir, token=given)
        with private_client(replace(context, settings=settings, command=command)) as client:
            reply = httpx.get(f"{api_address(client)}/me", headers=bearer(token), timeout=60)
        return reply.json().get("role")

    usual, command = own_token(context.settings), ProcessRef.of(os.getpid())
    named = admin.create_token("reader", role="viewer")["token"]
    assert (accepts(usual), accepts(usual, command=command)) == (None, "admin")
    assert accepts(named, given=named, command=command) == "viewer"


def test_tickets_and_sessions_expire(http, admin, monkeypatch):
    ticket, short = request_ticket(admin), sign_in(http, request_ticket(admin))
    long, start = sign_in(http, TOKEN), time.time()

    def after(seconds):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        return [status(http, short), status(http, long)]

    assert after(16 * 60) == [200, 200]
    assert http.post("/v1/session", headers=bearer(ticket)).status_code == 401
    assert [after(days * 24 * 3600) for days in (2, 31)] == [[401, 200], [401, 401]]


def test_only_the_pages_may_run_scripts_and_only_their_own(http, admin):
    run = f"/v1/experiments/{admin.submit(SPEC)['id']}"
    for path in (run, f"{run}/logs", f"{run}/metrics.csv", f"{run}/spec", "/web/icon.svg", "/no"):
        headers = http.get(path, headers=bearer(TOKEN)).headers
        assert headers["x-content-type-options"] == "nosniff"
        assert "default-src 'none'" in (policy := headers["content-security-policy"])
        assert "script-src" not in policy
    policy = http.get("/").headers["content-security-policy"]
    assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy
    assert not re.search("unsafe|http|[*]", policy)
    outside = re.findall(r'<[^>]*"https://[^>]*>', http.get("/docs").text)
    assert outside and all('integrity="sha384-' in tag for tag in outside)


@pytest.mark.parametrize(
    "path", ["..%2Fapi%2Fapp.py", "%2Fetc%2Fhostname", "%00", "views", "x" * 300]
)
def test_only_the_pages_files_are_served(http, path):
    assert http.get(f"/web/{path}").status_code == 404
