"""Other libraries at their best. `make bench` runs this in an environment of their own.

    python peers.py mdplib|jax|jax-two-cores|jax-one-seed MODEL.npz
    python peers.py bettermdptools ID
    python peers.py cliff-comparison

A peer answers each line of its input with a fresh measurement, so that it can be interleaved with
glie: steps a second, or for the last, comparisons a second.
All do Q-learning with α = 0.1, ε = 0.1 and γ = 0.99. Set-up and compilation are not timed.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def time_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def make_mdplib_timer(path):
    """Its C++ core, called directly. It has no termination, so terminal transitions restart."""
    from mdp._core import _mdp_core

    model = np.load(path)
    cumulative, starts, n_actions = model["total"], model["starts"], int(model["n_actions"])
    probability = np.diff(cumulative, axis=1, prepend=0)
    pair, slot = np.nonzero(probability > 0)
    restart = np.random.default_rng(0).choice(starts, len(pair))
    next_states = np.where(model["ends"][pair, slot], restart, model["next_state"][pair, slot])
    columns = (
        *np.divmod(pair, n_actions),
        next_states,
        probability[pair, slot],
        model["reward"][pair, slot],
    )
    rows = np.column_stack(columns).astype(np.float64)
    index, n_states = _mdp_core.build_transition_index(rows), len(cumulative) // n_actions

    def time_steps(steps):
        job = rows, index, n_states, 0.99, 0.1, 0.1, int(starts[0]), steps, 0
        return time_seconds(lambda: _mdp_core.qlearning_cpp(*job))

    set_up, steps = min(time_steps(1) for _ in range(3)), 4_000_000 // -(-n_actions // 100)
    return lambda: steps / (time_steps(steps) - set_up)


def make_jax_timer(path, counts=(1, 8, 64, 1024), cores=1):
    """A vectorised scan in 32-bit floats, with xorshift in place of JAX's slower generator and
    no random tie-breaking. The best of several numbers of seeds; one such scan for each core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import jax
    import jax.numpy as jnp

    model = np.load(path)
    n_actions, limit = int(model["n_actions"]), int(model["limit"])
    tables = [
        jnp.asarray(model[name]) for name in ("total", "next_state", "reward", "ends", "starts")
    ]
    n_states, width = len(tables[0]) // n_actions, tables[0].shape[1]

    def draw_uniform(bits):
        bits ^= bits << 13
        bits ^= bits >> 17
        bits ^= bits << 5
        return bits, (bits >> 8) * 2.0**-24

    def run_scan(q, bits, tables, steps):
        cumulative, next_state, reward, terminated, starts = tables

        def step(carry, _):
            q, s, age, bits = carry
            bits, exploration_draw = draw_uniform(bits)
            bits, outcome_draw = draw_uniform(bits)
            a = jnp.where(
                exploration_draw < 0.1,
                (exploration_draw * 9.999 * n_actions).astype(int),
                q[s].argmax(),
            )
            pair = s * n_actions + a
            slot = (outcome_draw >= cumulative[pair]).sum() if width > 1 else 0
            successor, done = next_state[pair, slot], terminated[pair, slot]
            target = reward[pair, slot] + 0.99 * jnp.where(done, 0, q[successor].max())
            q = q.at[s, a].add(0.1 * (target - q[s, a]), mode="promise_in_bounds")
            done |= age + 1 >= limit
            s = jnp.where(done, starts[bits % len(starts)], successor)
            return (q, s, jnp.where(done, 0, age + 1), bits), None

        return jax.lax.scan(step, (q, starts[0], 0, bits), length=steps)[0][0]

    def make_timer(seeds):
        steps = 4_000_000 // seeds // -(-n_actions // 25)
        bits = jnp.asarray(np.random.default_rng(0).integers(1, 2**32, seeds, np.uint32))
        q = jnp.zeros((seeds, n_states, n_actions))
        batched = jax.vmap(lambda q, bits, tables: run_scan(q, bits, tables, steps), (0, 0, None))
        run = jax.jit(batched).lower(q, bits, tables).compile()

        def run_on_all_cores():
            with ThreadPoolExecutor(cores) as pool:
                list(pool.map(lambda _: run(q, bits, tables).block_until_ready(), range(cores)))

        return lambda: cores * seeds * steps / time_seconds(run_on_all_cores)

    timers = [make_timer(n) for n in counts if n == 1 or n * n_states * n_actions <= 4e7]
    return timers[np.max([[timer() for timer in timers] for _ in range(2)], axis=0).argmax()]


def _run_bettermdptools(name, method, episodes, alpha, gamma):
    import gymnasium
    from bettermdptools.algorithms.rl import RL

    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(name), episodes)
    rates = {"init_alpha": alpha, "min_alpha": alpha, "init_epsilon": 0.1, "min_epsilon": 0.1}
    run_scan = getattr(RL(env), method)
    return time_seconds(lambda: run_scan(gamma=gamma, n_episodes=episodes, **rates)), sum(
        env.length_queue
    )


def bettermdptools(name):
    def measure_speed():
        duration, steps = _run_bettermdptools(name, "q_learning", 500, 0.1, 0.99)
        return steps / duration

    return measure_speed


def make_cliff_timer():
    """Two seeds of each rule are timed, and scaled to 100."""
    jobs = [("CliffWalking-v1", method, 500, 0.5, 1.0) for method in ("sarsa", "q_learning") * 2]
    return lambda: 1 / (50 * sum(_run_bettermdptools(*job)[0] for job in jobs))


PEERS = {
    "mdplib": make_mdplib_timer,
    "jax": make_jax_timer,
    "jax-two-cores": lambda path: make_jax_timer(path, cores=2),
    "jax-one-seed": lambda path: make_jax_timer(path, [1]),
    "bettermdptools": bettermdptools,
    "cliff-comparison": make_cliff_timer,
}

if __name__ == "__main__":
    measure_speed = PEERS[sys.argv[1]](*sys.argv[2:])
    for _ in sys.stdin:
        print(measure_speed(), flush=True)
