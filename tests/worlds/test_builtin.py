import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import poisson
from worlds.model_queries import get_outcomes, index_by_label

from glie import GlieError
from glie.solvers.dispatch import solve
from glie.solvers.policy_evaluation import evaluate
from glie.worlds.builtin.icu_sepsis import clinicians_policy
from glie.worlds.gym.adapter import from_gymnasium
from glie.worlds.registry import MDP_REGISTRY, make_builtin_world


def build_uniform_policy(world):
    return np.full((world.n_states, world.n_actions), 1 / world.n_actions)


@pytest.mark.parametrize("name", sorted(MDP_REGISTRY.keys() - {"icu-sepsis"}))
def test_builtin_model_is_valid(name):
    world = make_builtin_world(name)
    offsets, next_state, probability, _, terminated = world.outcomes
    assert np.add.reduceat(probability, offsets[:-1][world.legal.ravel()]) == pytest.approx(1)
    assert (terminated | ~world.terminal[next_state]).all()
    assert world.start[~world.terminal].sum() == pytest.approx(1)
    assert (world.name, world.notes, world.origin) == (name, (), (name, {}))
    assert world.max_steps


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gridworld", 59.049),
        ("cliff", -13),
        ("windy", -15),
        ("windy-king", -7),
        ("windy-stochastic", -10.964609),
        ("dyna-maze", 0.513342),
        ("four-by-three", 0.745308),
        ("blackjack", -0.043113),
        ("maximisation-bias", 0),
        ("moving-obstacles", 0.932065),
    ],
)
def test_optimal_start_values(name, value):
    assert solve(make_builtin_world(name)).start_value == pytest.approx(value, abs=2e-6)


@pytest.mark.parametrize(("name", "value"), [("gridworld", 48.569593), ("cliff", -20.707677)])
def test_optimal_epsilon_soft_values(name, value):
    assert solve(make_builtin_world(name), epsilon=0.1).start_value == pytest.approx(
        value, abs=2e-6
    )


def test_figures_3_2_and_4_1():
    world = make_builtin_world("teleport-grid")
    first_row = [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]
    assert evaluate(world, build_uniform_policy(world)).v[:5] == pytest.approx(first_row, abs=6e-5)
    assert solve(world).v[1] == pytest.approx(24.419428, abs=2e-6)
    world = make_builtin_world("corner-grid")
    assert evaluate(world, build_uniform_policy(world)).v[:4] == pytest.approx([0, -14, -20, -22])


def test_jacks_car_rental():
    world = make_builtin_world("jacks-car-rental")
    v = index_by_label(world, solve(world).v)
    assert [v["(0, 0)"], v["(20, 20)"]] == pytest.approx([421.414063, 636.989607], abs=2e-6)


def test_gambler():
    world = make_builtin_world("gambler")
    solution = solve(world, tolerance=1e-11)
    assert solution.v[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    assert [world.actions[a] for a in np.flatnonzero(solution.q[64] > solution.v[64] - 1e-9)] == [
        11,
        14,
        36,
    ]


def test_riverswim():
    assert solve(make_builtin_world("riverswim")).v[0] == pytest.approx(6137.9315, abs=1e-4)
    assert solve(make_builtin_world("riverswim", gamma=0.99)).v[0] == pytest.approx(
        56687.649, abs=1e-3
    )


@pytest.mark.parametrize(("n", "left_reward"), [(5, 0), (19, -1)])
def test_random_walk_values_are_linear(n, left_reward):
    world = make_builtin_world("random-walk", states=n)
    solution = solve(world)
    assert solution.v[1:-1] == pytest.approx(np.linspace(left_reward, 1, n + 2)[1:-1], abs=1e-6)
    assert solution.start_value == pytest.approx((left_reward + 1) / 2, abs=1e-6)


def test_maximisation_bias_reward_has_exact_moments():
    world = make_builtin_world("maximisation-bias")
    rewards = [reward for _, reward, _ in get_outcomes(world, "B", "arm 10")]
    assert (np.mean(rewards), np.var(rewards)) == pytest.approx((-0.1, 1))
    assert world.legal.sum(axis=1).tolist() == [2, 10, 0]


def test_blackjack_example_5_4():
    world = make_builtin_world("blackjack", start="example-5.4")
    policy = [int(isinstance(state, tuple) and state[0] < 20) for state in world.states]
    assert evaluate(world, policy).start_value == pytest.approx(-0.277204, abs=1e-6)


def test_blackjack_agrees_with_gymnasium():
    model, gym_world = make_builtin_world("blackjack"), from_gymnasium("Blackjack-v1")
    solution = solve(model)
    policy, values = index_by_label(model, solution.policy), index_by_label(model, solution.v)
    stepper, residuals = gym_world.create_stepper(), []
    stepper.seed(0)
    for _ in range(6000):
        label, terminated = gym_world.state_labels[stepper.reset()[0]], False
        is_natural = label.startswith("(21")
        expected = values[f"natural v {label.split(', ')[1]}" if is_natural else label]
        while not terminated:
            state, reward, terminated, _, _ = stepper.step(int(policy.get(label, 0)))
            label = gym_world.state_labels[state]
        residuals.append(reward - expected)
    assert abs(np.mean(residuals)) < 4 * np.std(residuals) / np.sqrt(len(residuals))


def test_inventory_matches_reference_value_iteration():
    demand = np.arange(60)
    pmf, v = poisson.pmf(demand, 4), np.zeros(7)

    def compute_q(stock, order):
        next_stock = np.maximum(stock + order - demand, 0)
        returns = 5 * (stock + order - next_stock) - 0.25 * next_stock + 0.95 * v[next_stock]
        return pmf @ returns - 2 * order - 6 * (order > 0)

    for _ in range(400):
        v = np.array(
            [max(compute_q(stock, order) for order in range(7 - stock)) for stock in range(7)]
        )
    assert solve(make_builtin_world("inventory", capacity=6)).v == pytest.approx(v, abs=1e-5)


def test_racetrack():
    straight_track = "S.....G"
    assert solve(
        make_builtin_world("racetrack", track=straight_track, noise=0)
    ).start_value == pytest.approx(-3)
    world = make_builtin_world("racetrack", track="..G\nS##")
    expected = {("(0, 0, 1, 0)", -1, False): 0.9, ("(1, 0, 0, 0)", -1, False): 0.1}
    assert get_outcomes(world, (1, 0, 0, 0), (1, 0)) == pytest.approx(expected)
    assert get_outcomes(world, (1, 0, 0, 0), (0, 1)) == {("(1, 0, 0, 0)", -1, False): 1}
    assert get_outcomes(world, (1, 0, 0, 0), (0, 0)) == {}


@pytest.mark.parametrize("size", [3, 8, 21])
def test_maze_has_cycles_only_with_loops(size):
    def count_cycles(world):
        assert world.notes == ()
        is_state = world.layout.state_indices >= 0
        edges = (is_state[1:] & is_state[:-1]).sum() + (is_state[:, 1:] & is_state[:, :-1]).sum()
        return edges - world.n_states + 1

    assert count_cycles(make_builtin_world("maze", size=size)) == 0
    assert count_cycles(make_builtin_world("maze", size=size, loops=1)) > 0


@pytest.mark.parametrize("branching", [1, 4, 12])
def test_garnet_successors_are_distinct(branching):
    world = make_builtin_world("garnet", states=12, actions=3, branching=branching)
    assert {len(set(row)) for row in world.outcomes.next_state.reshape(36, -1)} == {branching}


@pytest.mark.parametrize("name", ["maze", "garnet", "lake"])
def test_seed_determines_the_model(name):
    first, repeated, other = (
        make_builtin_world(name, seed=s).outcomes.next_state.tolist() for s in (1, 1, 2)
    )
    assert first == repeated != other


def test_forest_values():
    assert solve(make_builtin_world("forest")).v == pytest.approx([26.244, 29.484, 33.484])


def test_forest_transitions():
    world = make_builtin_world("forest", states=4, fire=0.25, wait_reward=7, cut_reward=5)
    for age, next_age, wait_reward, cut_reward in [(0, 1, 0, 0), (2, 3, 0, 1), (3, 3, 7, 5)]:
        expected = {(str(next_age), wait_reward, False): 0.75, ("0", wait_reward, False): 0.25}
        assert get_outcomes(world, age, "wait") == expected
        assert get_outcomes(world, age, "cut") == {("0", cut_reward, False): 1}


@pytest.mark.parametrize(("size", "gamma"), [(2, 0.99), (7, 0.99), (20, 0.995)])
@pytest.mark.parametrize("holes", [0.5, 1])
def test_lake_keeps_a_shortest_path(size, gamma, holes):
    for seed in range(5):
        world = make_builtin_world("lake", size=size, seed=seed, holes=holes, slip=0)
        assert solve(world).start_value == pytest.approx(gamma ** (2 * size - 3))


def test_lake_hole_fraction():
    symbols = make_builtin_world("lake", size=100, holes=0.3).layout.symbols
    off_path_count = 100 * 100 - 199
    assert (symbols == "H").sum() / off_path_count == pytest.approx(0.3, abs=0.02)


def test_lake_agrees_with_gymnasium():
    world = make_builtin_world("lake")
    reference = from_gymnasium("FrozenLake-v1", desc=world.layout.text.replace(".", "F").split())
    assert solve(world).v == pytest.approx(solve(reference.model, gamma=0.99).v, abs=2e-6)


def test_moving_obstacles_match_a_simulation():
    world = make_builtin_world("moving-obstacles")
    moves = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "stay": (0, 0)}
    obstacles, cells = [[1, 0, 1], [2, 1, 1], [3, 2, 1]], {(0, 0)}  # row, column, heading
    for step in range(1, 34):
        for obstacle in obstacles if step % 2 else ():
            obstacle[2] = {0: 1, 4: -1}.get(obstacle[1], obstacle[2])
            obstacle[1] += obstacle[2]
        occupied = {(row, column) for row, column, _ in obstacles}
        for cell in cells.copy():
            for action, move in moves.items():
                target = tuple(np.clip(np.add(cell, move), 0, 4).tolist())
                if target == (4, 4):
                    expected = "goal", 1, True
                else:
                    expected = str((*target, step % 16)), -(target in occupied), False
                    cells.add(target)
                assert get_outcomes(world, (*cell, (step - 1) % 16), action) == {expected: 1}
    assert len(cells) == 24


def test_docs_table_matches_the_registry():
    page = (Path(__file__).parents[2] / "docs" / "worlds.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([a-z-]+)` \| (.+) \| (`.*|) \|$", page, re.MULTILINE)
    assert rows == [
        (name, spec.description, ", ".join(f"`{option}`" for option in spec.default_options))
        for name, spec in MDP_REGISTRY.items()
    ]


def test_icu_sepsis():
    try:
        world = make_builtin_world("icu-sepsis")
    except GlieError as error:
        pytest.skip(str(error))
    values = [
        evaluate(world, p).start_value for p in (clinicians_policy(), build_uniform_policy(world))
    ]
    assert [solve(world).start_value, *values] == pytest.approx(
        [0.875142, 0.781845, 0.780071], abs=2e-6
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clif", {}, 'Did you mean "cliff"'),
        ("maze", {"sise": 3}, 'unknown maze option "sise". Did you mean "size"'),
        ("gambler", {"p": 2}, "p must be"),
        ("cliff", {"gamma": 2}, "gamma must be"),
        ("garnet", {"states": 10**9, "actions": 1000}, "GLIE_MEMORY_GB"),
        ("jacks-car-rental", {"max_cars": 900}, "GLIE_MEMORY_GB"),
        ("forest", {"states": 1}, "states must be a whole number from 2 to 10,000,000"),
        ("forest", {"fire": 2}, "fire must be"),
        ("lake", {"size": 2_001}, "size must be a whole number from 2 to 2,000"),
        ("lake", {"holes": -0.1}, "holes must be"),
        ("racetrack", {"track": "S.."}, "finish line"),
    ],
)
def test_invalid_names_and_options_raise(name, options, message):
    with pytest.raises(GlieError, match=message):
        make_builtin_world(name, **options)
