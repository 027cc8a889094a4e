import subprocess

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.worker_files import WorkerFiles


def test_a_log_stays_within_its_limit_and_a_follower_is_told_what_it_missed(tmp_path):
    files, worker = WorkerFiles(tmp_path), WorkerId("run", Role.ACTOR, 0, 1)
    offsets, seen = {}, []
    for start, end in [(0, 2000), (2000, 4000), (4000, 6000), (6000, 8000), (8000, 200_000)]:
        files.begin_log(worker)
        output = "".join(f"{number:09}\n" for number in range(start, end))
        subprocess.run(files.keeper_command(worker, 2**16), input=output.encode(), check=True)
        seen += [line for _, line in files.lines("run", offsets) if "attempt" not in line]
        assert sum(file.stat().st_size for file in tmp_path.rglob("*.log")) <= 2**16 + 100
    [gap] = [index for index, line in enumerate(seen) if "bytes dropped" in line]
    before, after = list(map(int, seen[:gap])), list(map(int, seen[gap + 1 :]))
    assert before == list(range(len(before))) and len(before) >= 8000
    assert after == list(range(after[0], 200_000))
    assert files.last_line(worker) == seen[-1]
    assert [line for _, line in files.lines("run", {})][1] == seen[0]
