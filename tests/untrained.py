from glie.api.run import create_run
from glie.training.trainer import Trainer


def make_untrained_run(world, rule, **options):
    """Return a run that has taken no step. `run.trainer.run()` trains it."""
    return create_run(Trainer(world, rule, **options))
