from replayforge.api_schema.status import Role
from tests.support.agents import NO_XLA
from tests.support.parts import (
    trained_agent,
    trained_algorithm,
    values_of,
)

LINEAR = {"type": "neural_linucb", "network": {"hidden": []}, "encoder_updates": 0}


def test_a_killed_learner_still_counts_every_step_exactly_once(new_run):
    run = new_run(
        "Count",
        {"lengths": [1, 3, 20]},
        agent=LINEAR | {"batch_size": 8},
        replay={"warmup_steps": 50, "capacity": 700, "sequence_length": 2},
        checkpoint={"every_seconds": 1e6},
        learner=NO_XLA,
        stop={"env_steps": 1501},
    ).start()
    run.until(lambda state: state.env_steps > 900)
    assert 0 < run.artifacts.resume_point().updates < run.state.updates
    run.launch(Role.LEARNER)
    moments = trained_algorithm(run.finish()).regression.moments.numpy()
    assert moments[:, -1, -1].sum() == moments[:, -2, -1].sum() == 1501  # each step pays 1


def test_the_encoder_and_its_normaliser_freeze_when_the_statistics_start(new_run):
    network = {"hidden": [8], "normalize_observations": True}
    run = new_run(
        "Shapes",
        agent={"type": "neural_linucb", "network": network, "encoder_updates": 50},
        replay={"warmup_steps": 100},
        evaluation={"every_updates": 50},
        checkpoint={"every_seconds": 1e-9},
        stop={"updates": 200},
    ).start()
    run.until(lambda _: run.artifacts.resume_point().updates == 50)
    at_the_switch, at_the_end = (values_of(trained_agent(r())) for r in (lambda: run, run.finish))
    for name, value in at_the_switch.items():
        assert (value == at_the_end[name]).all() == (not name.startswith("regression")), name
    assert not at_the_switch["regression/0"].any()
