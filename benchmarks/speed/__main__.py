"""Measures speed and scale against their marks, and exits with 1 if one is missed."""

import argparse
import json
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import (
    acting,
    atari,
    cluster,
    crowd,
    endurance,
    external,
    records,
    replay,
    solving,
    start,
    training,
)
from benchmarks.speed.experiments import forget_settings
from benchmarks.speed.findings import Outcome, findings_table
from benchmarks.speed.peers import REVERB, SBX, STABLE_BASELINES3, Peer

RESULTS = Path(__file__).parents[1] / ".results" / "speed"


class Row(NamedTuple):
    measure: Callable[[], Outcome]
    peers: tuple[Peer, ...] = ()


ROWS = {
    "dqn": Row(training.DQN.measure, training.DQN.peers),
    "sac": Row(training.SAC.measure, training.SAC.peers),
    "minatar": Row(training.MINATAR.measure, training.MINATAR.peers),
    "solve": Row(solving.cartpole, (STABLE_BASELINES3,)),
    "cheetah": Row(solving.half_cheetah, (SBX,)),
    "start": Row(start.measure),
    "reverb": Row(replay.against_reverb, (REVERB,)),
    "actor": Row(acting.measure),
    "external": Row(external.measure),
    "tenfold-replay": Row(replay.tenfold_replay),
    "tenfold-records": Row(records.measure),
    "tenfold-actors": Row(replay.tenfold_actors),
    "crowd": Row(crowd.measure),
    "cluster": Row(cluster.measure),
    "pong": Row(atari.measure),
    "pong-actor": Row(atari.measure_actor),
    "endurance": Row(endurance.measure),
}


def chosen_rows() -> list[str]:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--skip", nargs="+", default=[], choices=ROWS, metavar="ROW")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row is called {min(unknown)}; there are {', '.join(ROWS)}")
    return [name for name in arguments.rows or ROWS if name not in arguments.skip]


def measure(name: str) -> Outcome:
    print(f"Measuring {name}", file=sys.stderr)
    started = time.monotonic()
    outcome = ROWS[name].measure()
    seconds = time.monotonic() - started
    findings = [x._asdict() | {"ratio": x.ratio, "holds": x.holds} for x in outcome.findings]
    saved = {"findings": findings, "notes": outcome.notes, "raw": outcome.raw, "seconds": seconds}
    (RESULTS / f"{name}.json").write_text(json.dumps(saved, indent=1))
    for finding in outcome.findings:
        print(f"  {finding.ratio:.2f} x {finding.rival}, in {seconds:.0f} s", file=sys.stderr)
    return outcome


def main() -> int:
    names = chosen_rows()
    forget_settings()
    RESULTS.mkdir(parents=True, exist_ok=True)
    for peer in dict.fromkeys(peer for name in names for peer in ROWS[name].peers):
        peer.install()
    outcomes = []
    for name in names:
        try:
            outcomes.append(measure(name))
        except Exception:  # the other rows are still worth having
            traceback.print_exc()
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    print(findings_table(findings), end="\n\n")
    print("\n".join(note for outcome in outcomes for note in outcome.notes))
    if failed := len(names) - len(outcomes):
        print(f"{failed} of the rows could not be measured; see the errors above", file=sys.stderr)
    return 0 if not failed and all(finding.holds for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
