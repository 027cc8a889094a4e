import http.server
import stat
import threading

import pytest

from replayforge import ApiError, Client, UnreachableError
from replayforge.service.api.server import serving_folder
from replayforge.service.controller import idle_context
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import Settings


def test_a_data_folder_that_holds_other_files_keeps_its_mode(tmp_path):
    empty, used = tmp_path / "empty", tmp_path / "used"
    for folder in (empty, used):
        folder.mkdir()
        folder.chmod(0o755)
    (used / "notes").touch()
    modes = [stat.S_IMODE(DataFolder(folder).create().stat().st_mode) for folder in (empty, used)]
    assert modes == [0o700, 0o755]


def test_the_folders_token_is_private_and_goes_to_its_own_controller_alone(tmp_path, monkeypatch):
    received = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Authorization"])
            self.send_error(418)

    data = tmp_path / "data"
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(data))
    with (
        idle_context(Settings()) as context,
        serving_folder(context) as url,
        http.server.HTTPServer(("127.0.0.1", 0), Stranger) as stranger,
    ):
        assert Client().experiments() == Client(f"{url}/").experiments() == []
        for token in (None, "given"):
            threading.Thread(target=stranger.handle_request).start()
            with pytest.raises(ApiError, match="418"):
                Client(f"http://127.0.0.1:{stranger.server_port}", token).experiments()
    assert received == [None, "Bearer given"]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (data, data / "token")] == [0o700, 0o600]
    with pytest.raises(UnreachableError, match="no controller is running"):
        Client()
