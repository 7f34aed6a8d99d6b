"""Session configurations for the lab's tests."""

from glie.lab.config import SessionConfig
from glie.lab.presets import get_presets


def make_payload(*learners, world="gridworld", seed=0, **world_options):
    """Return a configuration as a page sends it. Each learner is a rule's name or a dict."""
    learner_configs = [
        {"rule": learner} if isinstance(learner, str) else learner
        for learner in learners or ["sarsa"]
    ]
    return {
        "world": get_presets()[world].model_dump() | world_options,
        "learners": learner_configs,
        "seed": seed,
    }


def make_config(*learners, **world_options):
    return SessionConfig.from_payload(make_payload(*learners, **world_options))
