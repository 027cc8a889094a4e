import pytest

from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.service.settings import Settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_URL", "redis://:hunter2/x@127.0.0.1"),
        ("REDIS_URL", "redis://:12#hunter2@127.0.0.1"),
        ("REDIS_URL", "redis://:12?hunter2@127.0.0.1"),
        ("REDIS_URL", "tcp://:hunter2@127.0.0.1"),
        ("ARTIFACTS_URL", "s3://key:hunter2@bucket"),
    ],
)
def test_a_url_that_would_show_its_secret_is_refused_without_it(monkeypatch, name, value):
    monkeypatch.setenv(f"REPLAYFORGE_{name}", value)
    with pytest.raises(InvalidInput, match=name) as refusal:
        Settings.from_environment()
    assert "hunter2" not in str(refusal.value)
