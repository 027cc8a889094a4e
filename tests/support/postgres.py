"""A real PostgreSQL on loopback, from conda-forge."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from harness.site import until
from replayforge.service.host import conda_forge

VERSION = "17.10"
PASSWORD = "s3cr3t@p/w:%rd"


def _programs():
    """Not in the user's cache, since root's is closed to the user that the server runs as."""
    folder = Path(tempfile.gettempdir(), f"replayforge-programs-{os.getuid()}")
    folder.mkdir(mode=0o755, exist_ok=True)
    assert folder.lstat().st_uid == os.getuid(), f"{folder} belongs to another user"
    return conda_forge.install(f"postgresql-{VERSION}", [f"postgresql =={VERSION}"], folder) / "bin"


class Postgres:
    def __init__(self):
        self._programs = _programs()
        self._folder = Path(tempfile.mkdtemp(prefix="replayforge-postgresql-"))
        self._as_user = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self._folder / "password").write_text(PASSWORD)
        options = "-D data -U owner -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync"
        subprocess.run([self._programs / "initdb", *options.split()], check=True, **self._as_user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._reused = None
        self.start()

    def start(self):
        options = f"-D data -h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off"
        self._process = subprocess.Popen(
            [self._programs / "postgres", *options.split()], **self._as_user
        )
        until(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://owner:{quote(PASSWORD, safe='')}@127.0.0.1:{self._port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def empty_database(self):
        """The same database each time, since emptying one is faster than creating one."""
        self._reused = self._reused or self.new_database()
        self.disconnect(self._reused)
        self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public", self._reused)
        return self._reused

    def disconnect(self, url):
        """Ends every connection to the database, which frees its locks."""
        self.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            f"WHERE datname = '{url.rpartition('/')[2]}'"
        )

    def execute(self, statement, url=None):
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.reliability)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").empty_database()
