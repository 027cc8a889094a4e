"""Keeps learning curves in order when a run goes back to a checkpoint."""

from collections.abc import Sequence

import sqlalchemy as sa

from replayforge.api_schema.status import CurvePoint
from replayforge.service.store.store import History
from replayforge.service.store.tables import points


class Curves:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def make_way(self, experiment_id: str, history: History) -> None:
        """Drops the points, stored or new, that a newer one shows to have been undone.

        Call it before `history` is stored. It is harmless to repeat.
        """
        for is_score, curve in ((False, history.measurements), (True, history.scores)):
            curve[:] = _in_order(curve, is_score)
            if curve:
                self._drop_ahead_of(curve[0], experiment_id, is_score)

    def _drop_ahead_of(self, point: CurvePoint, experiment_id: str, is_score: bool) -> None:
        curve = points.select().filter_by(experiment_id=experiment_id, is_score=is_score)
        last = curve.order_by(points.c.serial.desc()).limit(1)
        with self._engine.begin() as connection:
            while row := connection.execute(last).first():
                if not _is_ahead(CurvePoint.model_validate_json(row.document), point, is_score):
                    return
                connection.execute(points.delete().filter_by(serial=row.serial))


def _in_order(curve: Sequence[CurvePoint], is_score: bool) -> list[CurvePoint]:
    kept: list[CurvePoint] = []
    for point in curve:
        while kept and _is_ahead(kept[-1], point, is_score):
            kept.pop()
        kept.append(point)
    return kept


def _is_ahead(older: CurvePoint, newer: CurvePoint, is_score: bool) -> bool:
    # A new learner's clock can start a second early, which must not cost an evaluation.
    is_later = not is_score and older.seconds > newer.seconds
    return is_later or older.env_steps > newer.env_steps or older.updates > newer.updates
