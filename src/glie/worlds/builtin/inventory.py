"""Inventory control problems with Poisson demand."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from glie.utils.array_types import FloatArray
from glie.utils.memory import check_memory
from glie.utils.validation import check_float, check_integer
from glie.worlds.mdp.array_builder import BYTES_PER_OUTCOME
from glie.worlds.mdp.function_builder import Outcome
from glie.worlds.mdp.model import MDP


def make_inventory(
    capacity: int = 20,
    demand: float = 4.0,
    price: float = 5.0,
    unit_cost: float = 2.0,
    order_cost: float = 6.0,
    holding_cost: float = 0.25,
) -> MDP:
    """Build a single-product inventory problem with lost sales.

    Source: the standard periodic-review model with a fixed order cost and no lead time. The state
    is the stock, initially 0, and the action is the order quantity. Each day the order arrives, and
    then demand is met from stock. γ = 0.95 and the time limit is 365 steps.

    Args:
        capacity: The largest stock, from 1 to 200. Default 20.
        demand: The mean of the daily Poisson demand. Default 4.
        price: The revenue per unit sold. Default 5.
        unit_cost: The cost per unit ordered. Default 2.
        order_cost: The fixed cost of a nonzero order. Default 6.
        holding_cost: The cost per unit in stock at the end of a day. Default 0.25.
    """
    capacity = check_integer("capacity", capacity, 1, 200)
    demand = check_float("demand", demand, 0, exclusive_low=True)
    price, unit_cost, order_cost, holding_cost = map(
        check_float,
        ("price", "unit_cost", "order_cost", "holding_cost"),
        (price, unit_cost, order_cost, holding_cost),
    )
    sales_pmfs = [_compute_capped_poisson(demand, stock).tolist() for stock in range(capacity + 1)]

    def iter_outcomes(stock: int, order: int) -> Iterator[Outcome]:
        cost = order_cost * (order > 0) + unit_cost * order
        for sales, probability in enumerate(sales_pmfs[stock + order]):
            next_stock = stock + order - sales
            yield probability, next_stock, price * sales - cost - holding_cost * next_stock, False

    return MDP.from_function(
        iter_outcomes,
        start=0,
        actions=lambda stock: range(capacity - stock + 1),
        gamma=0.95,
        max_steps=365,
    )


def make_jacks_car_rental(max_cars: int = 20, max_move: int = 5) -> MDP:
    """Build Jack's Car Rental. Source: S&B Example 4.2.

    An action is the net number of cars moved from the first location to the second. The Poisson
    distributions are not truncated. The reward of a transition is its conditional expectation given
    the next state, so every value is exact. γ = 0.9 and the time limit is 100 steps.

    Args:
        max_cars: The capacity of each location, from 1 to 1,000. Default 20.
        max_move: The largest number of cars moved per night, from 0 to 1,000. Default 5.
    """
    max_cars = check_integer("max_cars", max_cars, 1, 1_000)
    max_move = check_integer("max_move", max_move, 0, 1_000)
    moves, n = np.arange(-max_move, max_move + 1), max_cars + 1
    check_memory(BYTES_PER_OUTCOME * n**4 * len(moves), f"a model with max_cars={max_cars:,}")
    cars_1, cars_2 = np.divmod(np.arange(n * n)[:, None], n)
    legal = (moves <= cars_1) & (-moves <= cars_2)
    cars_1, cars_2 = (cars_1 - moves).clip(0, max_cars), (cars_2 + moves).clip(0, max_cars)
    P_1, rentals_1 = _compute_location_model(3, 3, max_cars)
    P_2, rentals_2 = _compute_location_model(4, 2, max_cars)
    P = P_1[cars_1][..., :, None] * P_2[cars_2][..., None, :]
    rentals = rentals_1[cars_1][..., :, None] + rentals_2[cars_2][..., None, :]
    shape, states = (n * n, len(moves), n * n), list(product(range(n), repeat=2))
    world = MDP.from_arrays(
        P.reshape(shape),
        10 * rentals.reshape(shape) - 2 * np.abs(moves)[:, None],
        legal=legal,
        axis_order="state-action-next",
        state_labels=states,
        action_labels=moves,
        gamma=0.9,
        max_steps=100,
    )
    world.states, world.actions = states, moves.tolist()
    return world


def _compute_location_model(
    mean_requests: float, mean_returns: float, max_cars: int
) -> tuple[FloatArray, FloatArray]:
    """Return the probability and the expected rentals, indexed by [morning cars, evening cars]."""
    P, rentals = np.zeros((2, max_cars + 1, max_cars + 1))
    for morning_cars in range(max_cars + 1):
        for rented, probability in enumerate(_compute_capped_poisson(mean_requests, morning_cars)):
            remaining = morning_cars - rented
            joint_pmf = probability * _compute_capped_poisson(mean_returns, max_cars - remaining)
            P[morning_cars, remaining:] += joint_pmf
            rentals[morning_cars, remaining:] += joint_pmf * rented
    return P, np.divide(rentals, P, out=rentals, where=P > 0)


def _compute_capped_poisson(mean: float, cap: int) -> FloatArray:
    """Return the probability mass function of min(X, `cap`) for X ~ Poisson(`mean`)."""
    pmf = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(cap)]
    return np.array([*pmf, max(1 - math.fsum(pmf), 0)])
