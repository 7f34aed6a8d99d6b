import signal

import numpy as np
import polars as pl
import pytest

import glie
from glie.io.logs import recorder

pytestmark = pytest.mark.slow

RULES = [
    glie.QLearning(alpha=0.3, epsilon=0.5),
    glie.Sarsa(alpha="1/n^0.6", epsilon=0.5),
    glie.OffPolicyMonteCarlo(epsilon=0.5),
]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_training_replay_and_agent_give_same_table(rule, lake, tmp_path):
    world = lake.replace(
        max_steps=10_000
    )  # after a truncation, SARSA's own choice of A′ is not logged
    run = glie.train(world, rule, episodes=1500, record=tmp_path / "log.csv")
    fit = glie.fit(tmp_path / "log.csv", rule, world=world)
    assert fit.coverage == 1
    assert np.count_nonzero(run.q[0]) > 10
    assert np.array_equal(fit.q, run.q[0])

    log, agent = fit.log, glie.Agent(rule, 16, 4)
    next_actions = np.roll(log.action, -1).tolist()
    rows = zip(
        *(column.tolist() for column in (*log.to_columns(), log.chance)), next_actions, strict=True
    )
    for *step, probability, next_action in rows:
        agent.learn(*step, next_action=next_action, chance=probability)
    assert np.array_equal(fit.q, agent.q)


def test_passes_propagate_values_backward(samples):
    def fit_first_value(passes):
        path = samples / "log-episodes.csv"
        return glie.fit(path, "q-learning:alpha=1", gamma=0.9, passes=passes).v[0]

    assert (fit_first_value(1), fit_first_value(2)) == (0, 0.9)


def test_recording_has_every_step_and_does_not_affect_learning(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_BUFFERED_STEPS", 3000)
    options = {"steps": 20_500, "seeds": 3}
    run = glie.train(lake, RULES[0], record=tmp_path / "log.parquet", **options)
    unrecorded = glie.train(lake, RULES[0], **options)
    assert np.array_equal(run.q, unrecorded.q)
    assert max(map(len, run.trainer.runner.world_states["transition_buffer"])) <= 2048

    log = glie.read_log(tmp_path / "log.parquet").relabel(lake.state_labels, lake.action_labels)
    seed = np.array([int(label) % 3 for label in log.episode_labels])[log.episode]
    visits = np.zeros_like(run.visits)
    np.add.at(visits, (seed, log.state, log.action), 1)
    assert np.array_equal(visits, run.visits)
    # ε/4, and 1 − ε shared among one to four best actions
    assert set(log.chance.round(3)) <= {0.125, 0.625, 0.375, 0.292, 0.25}
    assert np.array_equal(run.resume(steps=500).q, unrecorded.resume(steps=500).q)


def test_interrupted_recording_keeps_its_steps(lake, tmp_path):
    def interrupt(run):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(glie.Interrupted) as exception_info:
        glie.train(lake, RULES[0], steps=10**9, record=tmp_path / "log.csv", progress=interrupt)
    assert pl.read_csv(tmp_path / "log.csv").height == exception_info.value.partial.steps[0] > 0


def test_recording_does_not_overwrite_files(lake, tmp_path):
    path = tmp_path / "log.csv"
    with pytest.raises(glie.GlieError, match="Give each its own file"):
        glie.train(lake, RULES[0], record=path, save=path)
    path.write_text("existing")
    with pytest.raises(glie.GlieError, match="already exists"):
        glie.train(lake, RULES[0], record=path)
    assert path.read_text() == "existing"
