"""A kernel that would never run is rejected, with its name in the error."""

import pytest

import glie


@glie.kernel
def compute_reward(learner, step):
    return step.reward


@glie.kernel
def call_bonus(learner, step):
    return learner.bonus(step)


@glie.kernel
def skip_update(learner, step):
    pass


def unmarked(me, state):  # a first parameter called `me` is how a missing @kernel is detected
    return 0


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (glie.QLearning, {"updte": skip_update}, 'Custom.updte is never called.*"update"'),
        (glie.Rule, {"updte": skip_update}, 'Custom.updte is never called.*"update"'),
        (glie.OneStep, {"targt": compute_reward}, 'Custom.targt is never called.*"target"'),
        (glie.QLearning, {"bonus": compute_reward}, "Custom.bonus is never called"),
        (glie.QLearning, {"bonus": call_bonus}, "Custom.bonus is never called"),  # only by itself
        (glie.QLearning, {"start_episod": skip_update}, 'never called.*"start_episode"'),
        (glie.MonteCarlo, {"target": compute_reward}, "Custom.target is never called"),
        (glie.TD0, {"select_action": compute_reward}, "Custom.select_action is never called"),
        (
            glie.QLearning,
            {"select_action": unmarked},
            "Custom.select_action .*not marked with @kernel",
        ),
    ],
)
def test_unreachable_kernel_is_rejected(base, members, message):
    with pytest.raises(glie.GlieError, match=message):
        type("Custom", (base,), members)()


def test_inherited_kernel_may_be_unused_but_not_misspelt():
    base = type("Base", (glie.OneStep,), {"target": call_bonus, "bonus": compute_reward})
    assert base().kernels["bonus"] is compute_reward
    assert type("Derived", (base,), {"update": skip_update})().kernels["update"] is skip_update
    misspelt = type("Misspelt", (glie.QLearning,), {"updte": skip_update})
    with pytest.raises(glie.GlieError, match=r"Derived\.updte"):
        type("Derived", (misspelt,), {})()
