"""Opens the file system of the artifacts, and retries during outages of S3."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import fsspec

RetryPolicy = Callable[[Callable[[], Any]], Any]  # makes a call, perhaps several times
_S3_SCHEMES = ("s3://", "s3a://")
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_TRANSIENT_CODES = {"RequestTimeout", "IncompleteBody", "OperationAborted"}
_FIRST_PAUSE_SECONDS = 0.1


class ArtifactsUnavailable(Exception):
    """The object store does not answer. Not an `OSError`, which could pass for a damaged file."""


def retry_for(seconds: float) -> RetryPolicy:
    def retry(call: Callable[[], Any]) -> Any:
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
        while True:
            try:
                return call()
            except ArtifactsUnavailable:
                if time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause *= 2

    return retry


_DEFAULT_POLICY = retry_for(10)
_policy: ContextVar[RetryPolicy] = ContextVar("retry_policy", default=_DEFAULT_POLICY)


@contextmanager
def retrying(policy: RetryPolicy) -> Iterator[None]:
    """Storage that is opened in this block keeps `policy`, in whatever thread it is used."""
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def open_storage(url: str) -> tuple[Any, str]:
    """An fsspec file system, and the path that `url` names in it."""
    fs, root = fsspec.url_to_fs(url, use_listings_cache=False)
    if not url.startswith(_S3_SCHEMES):
        return fs, root
    # The retries of s3fs and botocore multiply, and would hide an outage for minutes.
    fs.retries = 1
    fs.config_kwargs = fs.config_kwargs | {"retries": {"total_max_attempts": 1}}
    return _RetryingFileSystem(fs, _policy.get()), root


def check_access(url: str) -> None:
    """Raises S3's error for wrong keys or a missing bucket, which else look like an empty store."""
    if url.startswith(_S3_SCHEMES):
        fs, root = open_storage(url)
        bucket, _, prefix = f"{root}/".partition("/")
        fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)


class _RetryingFileSystem:
    """Retries a file system's methods by a policy. Calls on an open file are not retried."""

    def __init__(self, target: Any, policy: RetryPolicy) -> None:
        self._target, self._policy = target, policy

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        return partial(self._call, member) if callable(member) else member

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        def call() -> Any:
            try:
                return method(*arguments, **options)
            except Exception as error:
                cause = error.__cause__ if isinstance(error, OSError) else None  # s3fs wraps it
                if _is_transient(error) or (cause and _is_transient(cause)):
                    raise ArtifactsUnavailable(str(cause or error) or repr(error)) from error
                raise

        return self._policy(call)


def _is_transient(error: BaseException) -> bool:
    # These come with the s3 extra.
    from aiohttp import ClientError as TransferError
    from botocore import exceptions  # type: ignore[import-untyped]
    from s3fs.core import S3_RETRYABLE_ERRORS  # type: ignore[import-untyped]

    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        return (
            status in _TRANSIENT_STATUSES or error.response["Error"].get("Code") in _TRANSIENT_CODES
        )
    lost = (
        *S3_RETRYABLE_ERRORS,
        TransferError,
        exceptions.ConnectionError,
        exceptions.IncompleteReadError,
    )
    return isinstance(error, lost) and not isinstance(error, exceptions.SSLError)
