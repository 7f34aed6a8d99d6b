"""Blackjack with an infinite deck."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from glie.utils.errors import create_unknown_name_error
from glie.worlds.mdp.function_builder import Outcome
from glie.worlds.mdp.model import MDP

CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
START_MODES = ("deal", "anywhere", "example-5.4")

type BlackjackState = tuple[int, int, int] | str


def make_blackjack(start: str = "deal") -> MDP:
    """Build Blackjack. Source: the rules of S&B Example 5.1 and of Gymnasium's Blackjack-v1.

    A state is (player's sum, dealer's card, usable ace), as Gymnasium observes it. A natural beats
    a dealer who draws to 21 and other sums of 21 do not, so naturals have separate states such as
    "natural v 7". The actions are "stick" and "hit". γ = 1 and the time limit is 100 steps.

    Args:
        start: The initial state distribution: "deal" (the default), "anywhere" (uniform, for
            exploring starts) or "example-5.4" (a sum of 13 with a usable ace, against a 2).
    """
    if start not in START_MODES:
        raise create_unknown_name_error("blackjack start", start, START_MODES)
    deal: dict[BlackjackState, float] = defaultdict(float)
    for first, second, dealer_card in product(CARD_PROBABILITIES, repeat=3):
        total, ace = _add_card(*_add_card(0, 0, first), second)
        deal[f"natural v {dealer_card}" if total == 21 else (total, dealer_card, ace)] += (
            CARD_PROBABILITIES[first] * CARD_PROBABILITIES[second] * CARD_PROBABILITIES[dealer_card]
        )
    world = MDP.from_function(_iter_outcomes, deal, ["stick", "hit"], gamma=1, max_steps=100)
    if start != "deal":
        is_example = np.array([state == (13, 2, 1) for state in world.states])
        is_start = ~world.terminal if start == "anywhere" else is_example
        world.start = is_start / is_start.sum()
    return world


def _iter_outcomes(state: BlackjackState, action: str) -> Iterator[Outcome]:
    total, dealer_card, ace = (21, int(state.split()[-1]), 1) if isinstance(state, str) else state
    if action == "hit":
        for card, probability in CARD_PROBABILITIES.items():
            next_total, next_ace = _add_card(total, ace, card)
            if next_total > 21:
                yield probability, "end", -1.0, True
            else:
                yield probability, (next_total, dealer_card, next_ace), 0.0, False
    elif isinstance(state, str):  # a natural ties only with a dealer's natural
        tie_probability = {1: CARD_PROBABILITIES[10], 10: CARD_PROBABILITIES[1]}.get(dealer_card, 0)
        yield tie_probability, "end", 0.0, True
        yield 1 - tie_probability, "end", 1.0, True
    else:
        for score, probability in _compute_dealer_scores(*_add_card(0, 0, dealer_card)).items():
            yield probability, "end", float((total > score) - (total < score)), True


def _add_card(total: int, ace: int, card: int) -> tuple[int, int]:
    """Return the (sum, usable ace) of a hand after it draws `card`."""
    hard_total = total - 10 * ace + card
    return (hard_total + 10, 1) if (ace or card == 1) and hard_total <= 11 else (hard_total, 0)


@cache
def _compute_dealer_scores(total: int, ace: int) -> dict[int, float]:
    """Return the distribution of the final score of a dealer who draws to 17. A bust scores 0."""
    if total >= 17:
        return {total if total <= 21 else 0: 1.0}
    distribution: dict[int, float] = defaultdict(float)
    for card, card_probability in CARD_PROBABILITIES.items():
        for score, probability in _compute_dealer_scores(*_add_card(total, ace, card)).items():
            distribution[score] += card_probability * probability
    return distribution
