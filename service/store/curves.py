"""Stores learning curves, and keeps them in order when a run goes back to a checkpoint."""

import sqlalchemy as sa

from replayforge.api_schema.status import CurvePoint
from replayforge.service.store.tables import points


def append_points(
    connection: sa.Connection, experiment_id: str, curve: list[CurvePoint], is_score: bool
) -> int:
    """Drops the points, stored or new, that a newer point shows to have been rolled back.

    Returns how many stored points that deleted.
    """
    kept: list[CurvePoint] = []
    for point in curve:
        while kept and _is_ahead(kept[-1], point, is_score):
            kept.pop()
        kept.append(point)
    if not kept:
        return 0
    deleted = 0
    of_curve = {"experiment_id": experiment_id, "is_score": is_score}
    last = points.select().filter_by(**of_curve).order_by(points.c.serial.desc()).limit(1)
    while row := connection.execute(last).first():
        if not _is_ahead(CurvePoint.model_validate_json(row.document), kept[0], is_score):
            break
        deleted += connection.execute(points.delete().filter_by(serial=row.serial)).rowcount
    for point in kept:
        position = of_curve | {"env_steps": point.env_steps, "updates": point.updates}
        if is_score:  # a restarted evaluator may score one position twice
            deleted += connection.execute(points.delete().filter_by(**position)).rowcount
        connection.execute(points.insert(), position | {"document": point.model_dump_json()})
    return deleted


def _is_ahead(older: CurvePoint, newer: CurvePoint, is_score: bool) -> bool:
    # A new learner's clock can start a second early, which must not cost an evaluation.
    is_later = not is_score and older.seconds > newer.seconds
    return is_later or older.env_steps > newer.env_steps or older.updates > newer.updates
