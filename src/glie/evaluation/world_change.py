"""Continues a run in a changed world, with its monitors following that world."""

from glie.evaluation.monitoring import get_stopping_rules
from glie.evaluation.regret import carry_over_regret
from glie.training.trainer import Trainer
from glie.utils.errors import GlieError
from glie.worlds.alignment import align_world, has_same_dynamics
from glie.worlds.base import World


def change_world(trainer: Trainer, world: World) -> Trainer:
    """Return a copy of `trainer` in `world`, or `trainer` itself if the dynamics are the same."""
    if trainer.is_game:
        raise GlieError("a game cannot change during a run. Train on the new game with initial_q.")
    world = align_world(world, trainer.world)
    if has_same_dynamics(world, trainer.world):
        return trainer
    changed = trainer.copy_to_world(world)
    carry_over_regret(trainer, changed)
    for stopping_rule in get_stopping_rules(changed):
        stopping_rule.restart()
    return changed
