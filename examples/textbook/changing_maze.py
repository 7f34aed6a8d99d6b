"""Figures 8.4 and 8.5: a wall moves while an agent learns."""

import numpy as np
from common import choose_count, create_axes

import glie


def make_maze(wall):
    return glie.grid(["........G", ".........", ".........", wall, ".........", "...S....."])


def draw_figure(title, walls, change, steps):
    mazes = [make_maze(wall) for wall in walls]
    *maps, ax = create_axes(title, columns=3, size=(4.4, 3.6))
    for axes, world, when in zip(maps, mazes, ("before", "after"), strict=True):
        glie.plot.world(world, axes).set_title(f"{when} step {change:,}", loc="left")
    settings = {"alpha": 1, "epsilon": 0.1, "planning_steps": 50, "model_span": 1}
    for rule in glie.DynaQPlus(kappa=1e-3, **settings), glie.DynaQ(**settings):
        run = glie.train(mazes[0], rule, gamma=0.95, steps=change, seeds=choose_count(20, 1))
        run = run.resume(steps=steps - change, world=mazes[1])
        # Each episode earns 1 at its last step.
        last_steps = run.curves.lengths.cumsum(axis=1)
        rewards = (last_steps[..., None] <= np.arange(steps + 1)).sum(axis=1)
        ax.plot(rewards.mean(axis=0), label=rule.name)
    ax.axvline(change, color="black", linestyle="--")
    ax.set(xlabel="steps", ylabel="reward so far")
    ax.legend()
