"""Converts one upload, in a process of its own: a crash or a hoard of memory ends only this."""

import errno
import resource
import sys
from contextlib import redirect_stdout, suppress

from replayforge.datasets.ingest import ingest
from replayforge.datasets.job import Job, Outcome
from replayforge.datasets.limits import BadDataset, DatasetTooLarge


def convert(job: Job) -> Outcome:
    # Declared sizes are checked first. This catches what declares none, such as HDF5's strings.
    memory = 4 * job.max_bytes + 2 * 2**30
    with suppress(ValueError, OverflowError):  # a lower limit holds already
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    try:
        return Outcome(summary=ingest(job.path, job.artifacts_url, job.dataset_id, job.max_bytes))
    except DatasetTooLarge as error:
        return Outcome(refusal="too_large", message=_text(error))
    except BadDataset as error:
        return Outcome(refusal="invalid", message=_text(error))
    except MemoryError:
        return Outcome(refusal="too_large", message="there is not enough memory to unpack the file")
    except Exception as error:  # each file system has errors of its own
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return Outcome(refusal="disk_full")
        cause = f"{type(error).__name__}: {_text(error)}"
        return Outcome(refusal="not_stored", message=cause.replace(job.artifacts_url, "…"))


def _text(error: Exception) -> str:
    return str(error)[:1000].encode(errors="replace").decode()


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        outcome = convert(Job.model_validate_json(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(outcome.model_dump_json().encode())
