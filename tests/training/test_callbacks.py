"""The contract between `Trainer.run` and its callbacks."""

import math
import signal
import time

import pytest

import glie
from glie.training.trainer import Callback, Trainer, TrainingInterrupted
from glie.utils.validation import MAX_COUNT

WORLD = glie.make("gridworld")


def make_trainer(**options):
    return Trainer(WORLD, glie.QLearning(epsilon=0.3), **options)


class EventLog(Callback):
    """Logs the calls of its hooks, each with the step counts at that time."""

    def __init__(self, trainer):
        self.trainer, self.events = trainer, []

    def log_event(self, name):
        self.events.append((name, self.trainer.steps.tolist()))

    def on_start(self):
        self.log_event("start")

    def on_pause(self):
        self.log_event("pause")

    def on_end(self):
        self.log_event("end")


class PeriodicLimit(Callback):
    """Pauses at every multiple of `period` on `clock`, and stores the limits that were reached."""

    def __init__(self, trainer, clock, period):
        self.trainer, self.clock, self.period = trainer, clock, period
        self.limit, self.counts = period, []

    def get_limits(self):
        return (self.limit, MAX_COUNT) if self.clock == "steps" else (MAX_COUNT, self.limit)

    def on_pause(self):
        counts = getattr(self.trainer, self.clock)
        assert (counts <= self.limit).all()
        if (counts == self.limit).all():
            self.counts.append(self.limit)
            self.limit += self.period


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("clock", ["steps", "episodes"])
def test_every_limit_causes_a_pause_and_changes_no_result(clock, workers):
    trainer, expected = (make_trainer(seeds=3, **{clock: 100}) for _ in range(2))
    callbacks = [PeriodicLimit(trainer, clock, period) for period in (30, 45)]
    trainer.run(callbacks, workers=workers)
    expected.run()
    assert [callback.counts for callback in callbacks] == [[30, 60, 90], [45, 90]]
    assert getattr(trainer, clock).tolist() == [100] * 3
    assert trainer.q.tobytes() == expected.q.tobytes()


def test_limits_may_differ_between_seeds():
    class PerSeedLimit(EventLog):
        def get_limits(self):
            return ([10, 20] if len(self.events) == 1 else MAX_COUNT), MAX_COUNT

    log = PerSeedLimit(make_trainer(steps=50, seeds=2))
    log.trainer.run([log], steps=40, workers=1)
    assert log.events == [
        ("start", [0, 0]),
        ("pause", [10, 20]),
        ("pause", [40, 40]),
        ("end", [40, 40]),
    ]
    assert not log.trainer.finished


def test_start_and_end_are_called_when_the_budget_is_already_spent():
    log = EventLog(make_trainer(steps=5))
    log.trainer.run()
    log.trainer.run([log])
    assert log.events == [("start", [5]), ("end", [5])]


def test_callback_can_stop_a_seed():
    class StopFirstSeed(PeriodicLimit):
        def on_pause(self):
            self.trainer.stopped[0], self.limit = True, MAX_COUNT

    trainer = make_trainer(steps=50, seeds=2)
    trainer.run([StopFirstSeed(trainer, "steps", 10)], workers=1)
    assert trainer.steps.tolist() == [10, 50]
    assert trainer.finished


@pytest.mark.parametrize(("pause_interval", "has_timed_pauses"), [(0, True), (math.inf, False)])
def test_shortest_pause_interval_applies_to_all_callbacks(pause_interval, has_timed_pauses):
    log, timer = EventLog(make_trainer(steps=100_000)), Callback()
    timer.pause_interval = pause_interval
    log.trainer.run([log, timer], workers=1)
    pause_counts = [steps for name, (steps,) in log.events if name == "pause"]
    assert pause_counts[-1] == 100_000
    assert (len(pause_counts) > 1) == has_timed_pauses


def test_no_seed_trains_during_a_pause():
    class PauseMonitor(EventLog):
        pause_interval = 0

        def on_pause(self):
            steps = self.trainer.steps
            time.sleep(0.002)
            self.events.append(bool((self.trainer.steps == steps).all()))
            if len(self.events) == 6:
                raise InterruptedError

    monitor = PauseMonitor(make_trainer(steps=10**12, seeds=8))
    with pytest.raises(InterruptedError):
        monitor.trainer.run([monitor], workers=2)
    assert monitor.events[1:] == [True] * 5


@pytest.mark.parametrize("hook", ["on_progress", "on_pause"])
def test_on_end_runs_after_ctrl_c(hook):
    trainer, expected = (make_trainer(steps=100_000, seeds=2) for _ in range(2))
    log, interrupter = EventLog(trainer), PeriodicLimit(trainer, "steps", 500)
    setattr(interrupter, hook, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(TrainingInterrupted):
        trainer.run([interrupter, log], workers=1)
    assert log.events == [("start", [0, 0]), ("pause", [500, 500]), ("end", [500, 500])]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    trainer.run()
    expected.run()
    assert trainer.q.tobytes() == expected.q.tobytes()
