"""Figure 8.8: expected updates along trajectories, against the same in sweeps, on random tasks."""

import numpy as np
from common import choose_count, create_axes, show_or_save

import glie

TASKS, CONTINUE_PROBABILITY, EPSILON = (
    choose_count(200),
    0.9,
    0.1,
)  # termination with probability 0.1 is discounting by 0.9
rng, task = np.random.default_rng(0), np.arange(TASKS)


def build_joint_world(successors, rewards):
    """All tasks as one world, whose start value is the mean of theirs."""
    n, b = len(successors), successors.shape[2]
    state, action, _ = np.indices(successors.shape).reshape(3, -1)
    columns = state, action, successors.ravel(), np.full(2 * n * b, 1 / b), rewards.ravel()
    start = np.isin(range(n), task * (n // TASKS)) / TASKS
    labels = {"state_labels": range(n), "action_labels": range(2)}
    return glie.MDP.from_outcomes(
        *columns, 0 * state, start=start, gamma=CONTINUE_PROBABILITY, **labels
    )


def run_planning(world, successors, rewards, checkpoints, on_policy):
    """The true value of the greedy policy, after each of so many updates."""
    starts, q, start_values = np.flatnonzero(world.start), np.zeros((world.n_states, 2)), []
    state, v, mean_reward = starts, np.zeros(world.n_states), rewards.mean(axis=2)
    for update in range(max(checkpoints) + 1):
        if update in checkpoints:
            start_values.append(glie.evaluate(world, q.argmax(axis=1)).start_value)
        if on_policy:
            explore, end, coin, branch = rng.random((4, TASKS))
            advantage = q[state, 1] - q[state, 0]
            action = np.where(
                (explore < EPSILON) | (advantage == 0), coin < 0.5, advantage > 0
            ).astype(int)
        else:
            state, action = starts + update // 2 % (world.n_states // TASKS), update % 2
        next_states = successors[state, action]
        q[state, action] = mean_reward[state, action] + CONTINUE_PROBABILITY * v[next_states].mean(
            axis=1
        )
        v[state] = np.maximum(q[state, 0], q[state, 1])
        if on_policy:
            state = np.where(
                end > CONTINUE_PROBABILITY,
                starts,
                next_states[task, (branch * next_states.shape[1]).astype(int)],
            )
    return start_values


axes = create_axes("Figure 8.8", columns=2)
for ax, n, branchings in zip(axes, (1000, 10_000), ((1, 3, 10), (1,)), strict=True):
    size = choose_count(n, 20)
    x = sorted({round(20 * size * (k / 10) ** 3) for k in range(11)})
    for colour, b in enumerate(branchings):
        first = (task * size).repeat(size)[:, None, None]
        successors = first + rng.integers(size, size=(TASKS * size, 2, b))
        rewards = rng.normal(size=successors.shape)
        world = build_joint_world(successors, rewards)
        for name, style in ("on-policy", "-"), ("uniform", ":"):
            values = run_planning(world, successors, rewards, x, name == "on-policy")
            ax.plot(x, values, f"C{colour}{style}", label=f"{name}, b = {b}")
    ax.set(title=f"{size:,} states", xlabel="expected updates", ylabel="greedy value of the start")
    ax.locator_params(axis="x", nbins=5)
    ax.legend(fontsize="small", loc=(0.42, 0.48))

show_or_save(__file__)
