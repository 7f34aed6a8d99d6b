import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glie
from glie.backends.cpu.compiler import compiled
from glie.kernels.schedule_tables import build_schedule_fields, evaluate_schedule
from glie.rules.schedules import parse_rate
from glie.utils.validation import MAX_COUNT


@compiled
def evaluate_at_counts(pieces, low, high, counts):
    values = np.empty(len(counts))
    for i in range(len(counts)):
        values[i] = evaluate_schedule(pieces, low, high, counts[i])
    return values


def evaluate_compiled(text, counts):
    fields = build_schedule_fields("x", parse_rate("epsilon", text))
    return evaluate_at_counts(
        fields["x_pieces"], fields["x_low"], fields["x_high"], np.array(counts)
    )


FORMULAS = {
    "1/k": lambda n: 1 / n,
    "1/k^0.25": lambda n: n**-0.25,
    "1/n^0.6": lambda n: n**-0.6,
    "20/n": lambda n: np.minimum(20 / n, 1),
    "100/(100+n)": lambda n: 100 / (100 + n),
    "1/sqrt(t):floor=0.001": lambda n: np.maximum(n**-0.5, 0.001),
    "0.5*0.99999^t:floor=0.01": lambda n: np.maximum(0.5 * 0.99999 ** (n - 1), 0.01),
    "linear:1:0.05:5000episodes": lambda n: np.maximum(1 - 0.95 * (n - 1) / 5000, 0.05),
    "exp:1:0.01:1e7steps": lambda n: np.maximum(0.01 ** ((n - 1) / 1e7), 0.01),
}


@pytest.mark.bounds
@pytest.mark.parametrize("text", FORMULAS)
def test_table_matches_formula_at_every_scale(text):
    large_counts = np.geomspace(1, MAX_COUNT, 20_000).astype(np.int64)
    counts = np.concatenate([np.arange(1, 10_000), large_counts])
    expected = FORMULAS[text](counts.astype(float))
    np.testing.assert_allclose(evaluate_compiled(text, counts), expected, rtol=1e-9)


def test_sample_average_is_exact_for_small_counts():
    counts = np.arange(1, 2049)
    assert (evaluate_compiled("1/n", counts) == 1 / counts).all()


@pytest.mark.parametrize("text", FORMULAS)
def test_short_form_round_trips(text):
    schedule = parse_rate("epsilon", text)
    assert parse_rate("epsilon", str(schedule)) == schedule


@pytest.mark.parametrize(
    ("text", "clock"), [("1/k", "episode"), ("1/T", "step"), (" 2 / n(s) ", "visit")]
)
def test_symbol_determines_clock(text, clock):
    assert parse_rate("epsilon", text).clock == clock


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"alpha": 0}, "alpha must be a number above 0 and at most 1, not 0"),
        ({"alpha": 1.5}, "alpha must be"),
        ({"alpha": float("nan")}, "not nan"),
        ({"epsilon": -0.1}, "epsilon must be a number at least 0"),
        ({"epsilon": "linear:2:0"}, "highest value of epsilon"),
        ({"epsilon": "1/x"}, 'epsilon cannot be "1/x". Write a number, 1/k'),
        ({"epsilon": True}, "not True"),
        ({"initial_q": [[0, float("nan")]]}, r"initial_q\[0, 1\]"),
        ({"alhpa": 0.1}, 'Did you mean "alpha"'),
    ],
)
def test_invalid_rates_are_rejected(setting, message):
    with pytest.raises(glie.GlieError, match=message):
        glie.QLearning(**setting)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"019./^*()+-:kn e", "exp", "linear", "floor=", "steps", "e999"])))
def test_any_text_gives_a_rate_in_range_or_a_glie_error(tokens):
    try:
        rate = parse_rate("epsilon", "".join(tokens))
    except glie.GlieError:
        return
    if isinstance(rate, glie.Schedule):
        rate = evaluate_compiled(str(rate.bind_budget(100, None)), [1, 2, 5000, 10**9])
    assert np.all((rate >= 0) & (rate <= 1))
