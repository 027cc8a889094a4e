from replayforge.api_schema.status import CurvePoint
from replayforge.service.lifecycle.records import History, Record
from replayforge.service.settings import Settings
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.redis_runs import SPEC


def test_curves_drop_what_a_rollback_undid(tmp_path):
    engine = open_database(Settings(data_dir=tmp_path))
    store = Store(engine)
    record = store.add(Record(spec=SPEC))

    def add(measured=(), scored=()):
        def curve(places):
            return [CurvePoint(env_steps=s, updates=u, seconds=t, values={}) for s, u, t in places]

        history = History(measurements=curve(measured), scores=curve(scored))
        assert store.save(record, history)
        return [(p.env_steps, p.updates) for p in store.points(record.id, None, 100).items]

    add([(10, 1, 1), (20, 2, 2), (30, 3, 3)], [(25, 2, 2.5)])
    assert store.get(record.id).curves_revision == 0
    assert add([(40, 2, 4)]) == [(10, 1), (20, 2), (25, 2), (40, 2)]  # a new learner
    assert add([(50, 5, 5), (15, 1, 2)], [(22, 2, 2)]) == [(10, 1), (15, 1), (22, 2)]  # a new Redis
    assert store.get(record.id).curves_revision == 2
    assert add(scored=[(22, 2, 2)]) == [(10, 1), (15, 1), (22, 2)]  # scored again
    add([(60, 6, 6)], [(60, 6, 6)])
    assert store.get(record.id).curves_revision == 3
    store.close()
