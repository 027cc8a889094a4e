"""The `REPLAYFORGE_*` environment variables."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    ByteSize,
    Field,
    FilePath,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from replayforge.api_schema.parsing.problems import Fault, InvalidInput
from replayforge.protocol import cache

PREFIX = "REPLAYFORGE_"
CommaSeparated = Annotated[list[str], NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    url: str | None = None
    token: SecretStr | None = None
    metrics_token_file: FilePath | None = None
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("replayforge"))
    redis_url: str | None = Field(None, pattern="^(rediss?|unix)://", repr=False)
    redis_on_this_machine: bool = False
    database_url: str | None = Field(None, repr=False)
    artifacts_url: str | None = Field(None, repr=False)
    backend: Literal["local", "kubernetes"] = "local"
    allowed_modules: CommaSeparated = []
    allow_code: bool = False
    cores: int | None = Field(None, ge=1)
    memory_bytes: ByteSize | None = Field(None, ge=1)
    max_log_bytes: ByteSize = Field(ByteSize(30 * 2**20), ge=2**16)
    max_dataset_bytes: ByteSize = Field(ByteSize(4 * 2**30), ge=1)
    cache_dir: Path | None = None
    cache_bytes: ByteSize = Field(ByteSize(cache.DEFAULT_BYTES), ge=0)
    keep_warm_seconds: float = Field(3600, ge=0, le=10**6)
    lease_seconds: int = Field(600, ge=5, le=10**8)
    max_restarts: int = Field(3, ge=0)
    max_evictions: int = Field(10, ge=1)
    probe_seconds: float = Field(120, gt=0)
    stall_seconds: float = Field(120, ge=5)
    suspend_seconds: float = Field(60, ge=0)
    start_seconds: float = Field(600, gt=0)
    kubernetes_namespace: str = "default"
    kubernetes_template: str = "replayforge-worker"
    kubernetes_profiles: CommaSeparated = []
    kubernetes_images: CommaSeparated = []
    kubernetes_max_runs: int = Field(8, ge=1)
    _own_code: set[str] = PrivateAttr(default_factory=set)

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:  # pydantic's message would show the values, even secrets
            raise InvalidInput(
                Fault(field=PREFIX + str(detail["loc"][0]).upper(), message=detail["msg"])
                for detail in error.errors()
            ) from None

    @field_validator("data_dir")
    @classmethod
    def _make_absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else None
        if text is not None and not (text and text.isascii() and text.isprintable()):
            raise ValueError("should be one line of ASCII text")
        return SecretStr(text) if text else None

    @field_validator("redis_url")
    @classmethod
    def _check_redis_url(cls, url: str | None) -> str | None:
        """Refuses a URL whose password would parse as a host or a port, and so show in errors."""
        if url and not url.startswith("unix"):
            try:
                parts = urlsplit(url)
                is_valid = parts.port != 0 and "@" not in parts.path + parts.fragment
                is_valid &= "@" not in parts.query or "=" in parts.query.partition("@")[0]
            except ValueError:
                is_valid = False
            if not is_valid:
                raise ValueError("is not a valid URL; percent-encode its password")
        return url

    @field_validator("backend")
    @classmethod
    def _check_sharing(cls, backend: str, info: ValidationInfo) -> str:
        shared = ("redis_url", "artifacts_url")
        missing = [PREFIX + name.upper() for name in shared if not info.data.get(name, True)]
        if backend == "kubernetes" and missing:
            raise ValueError(f"needs {' and '.join(missing)}, as the workers' PodTemplate has")
        return backend

    @field_validator("artifacts_url")
    @classmethod
    def _check_artifacts_url(cls, url: str | None) -> str | None:
        if url and url.startswith(("s3://", "s3a://")) and "@" in url:
            raise ValueError("must not hold keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        return url

    @field_validator("allowed_modules", "kubernetes_profiles", "kubernetes_images", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [prefix for part in value.split(",") if (prefix := part.strip(" ."))]
        return value

    @property
    def own_code(self) -> set[str]:
        """The snapshots that a command gave its own controller, which need no `allow_code`."""
        return self._own_code

    @property
    def cache_variables(self) -> dict[str, str]:
        """Tell a learner on this machine of its cache."""
        folder = (self.cache_dir or self.data_dir / "cache").expanduser().resolve()
        return cache.variables(str(folder), int(self.cache_bytes))

    @property
    def artifacts_location(self) -> str:
        if self.artifacts_url and "://" not in self.artifacts_url:
            return str(Path(self.artifacts_url).expanduser().resolve())
        return self.artifacts_url or str(self.data_dir / "artifacts")
