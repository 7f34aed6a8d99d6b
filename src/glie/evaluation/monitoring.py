"""Attaches exact-curve tracking and early stopping to a trainer."""

from glie.evaluation.early_stopping import GapStopping, StabilityStopping, StoppingRule
from glie.evaluation.exact_curves import ExactCurveTracker
from glie.evaluation.periodic_callback import Monitor
from glie.training.runners.game import GameRunner
from glie.training.trainer import Trainer
from glie.utils.errors import GlieError

_SETTING_KEYS: dict[type, str] = {
    ExactCurveTracker: "points",
    GapStopping: "gap",
    StabilityStopping: "span",
}


def add_monitors(
    trainer: Trainer,
    *,
    track: int | None = None,
    stop_gap: float | str | None = None,
    stop_stable: int | None = None,
) -> None:
    """Activate the monitors of a new trainer. The arguments are those of `glie.train`."""
    if isinstance(trainer.runner, GameRunner):
        if (track, stop_gap) != (None, None):
            raise GlieError("a game has no single optimum, so it takes neither track nor stop_gap.")
        if stop_stable is not None:
            trainer.runner.set_stable_periods(stop_stable)
        return
    if track is not None:
        ExactCurveTracker(trainer).start(track)
    if stop_gap is not None:
        GapStopping(trainer).start(stop_gap)
    if stop_stable is not None:
        StabilityStopping(trainer).start(stop_stable)


def get_monitors(trainer: Trainer) -> list[Monitor]:
    """Return the trainer's active monitors."""
    monitors = ExactCurveTracker(trainer), GapStopping(trainer), StabilityStopping(trainer)
    return [monitor for monitor in monitors if monitor.active]


def get_stopping_rules(trainer: Trainer) -> list[StoppingRule]:
    return [monitor for monitor in get_monitors(trainer) if isinstance(monitor, StoppingRule)]


def get_monitor_settings(trainer: Trainer) -> dict[str, float]:
    """Return the arguments of `add_monitors` that reproduce this trainer's monitors."""
    if isinstance(trainer.runner, GameRunner):
        return {"stop_stable": trainer.runner.stable_periods}
    return {
        monitor.name: monitor[_SETTING_KEYS[type(monitor)]].item()
        for monitor in get_monitors(trainer)
    }
