import pytest

from glie import GlieError
from glie.io.sweep_file import read_sweep_file


def test_values_keep_their_types_and_quoted_numbers_are_parsed(write_file):
    text = """
    world = "cliff"
    Rule = "sarsa"
    steps = "1e3"
    fresh-seeds = 5
    [grid]
    gamma = [0.9, 1]
    world.slip = [0, 0.1]
    """
    arguments = read_sweep_file(write_file(text, "sweep.toml"), {"grid": {"alpha": 0.5}})
    assert arguments == {
        "world": "cliff",
        "rules": "sarsa",
        "steps": 1000,
        "fresh_seeds": 5,
        "grid": {"gamma": [0.9, 1], "alpha": 0.5},
        "options": {"slip": [0, 0.1]},
    }
    assert type(arguments["fresh_seeds"]) is int


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stepz = 5", 'unknown key "stepz". Did you mean "steps"'),
        ("steps = true", 'steps cannot be "True". Write steps = 100_000'),
        ('steps = "many"', 'steps cannot be "many"'),
        ('seeds = "none"', "seeds cannot be"),
        ("seeds = []", "seeds cannot be"),
        ("seeds = [1, 2.5]", 'seeds cannot be "2.5"'),
        ("rules = { a = 1 }", 'a rule cannot be "1"'),
        ("grid = 1", "grid cannot be"),
        ('[grid]\nworld = "maze"', r"world is under \[grid\]"),
    ],
)
def test_error_names_the_file_and_the_key(write_file, line, message):
    with pytest.raises(GlieError, match=rf"sweep\.toml: {message}"):
        read_sweep_file(write_file(f'world = "cliff"\n{line}', "sweep.toml"), {})
