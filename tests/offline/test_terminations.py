"""Terminal states of logs that have no termination column."""

import numpy as np
import polars as pl
import pytest

import glie

COLUMNS = ["state", "action", "reward", "next_state"]
EPISODE_PAIR = [
    ("near", "finish", 1, "won"),
    ("near", "dither", 0, "b"),
    ("b", "go", 0, "c"),
    ("c", "go", 0, "d"),
    ("d", "go", -1, "lost"),
]
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def build_frame(rows):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def play_random_games(game_count):
    """Tic-tac-toe as X sees it, with the true termination flags."""
    generator, rows = np.random.default_rng(0), []
    for _ in range(game_count):
        board = ["."] * 9
        for ply, square in enumerate(generator.permutation(9).tolist()):
            mark = "XO"[ply % 2]
            if mark == "X":
                state, action = "".join(board), square
            board[square] = mark
            has_won = any(all(board[i] == mark for i in line) for line in LINES)
            is_over = has_won or ply == 8
            if is_over or mark == "O":
                reward = has_won * (1 if mark == "X" else -1)
                rows.append((state, action, reward, "".join(board), is_over))
            if is_over:
                break
    return pl.DataFrame(rows, [*COLUMNS, "terminated"], orient="row")


@pytest.mark.parametrize("repeat_count", [3, 40])
@pytest.mark.parametrize("options", [{}, {"caution": 0}, {"rule": "q-learning:alpha=1"}])
def test_fit_prefers_an_unmarked_win(repeat_count, options):
    result = glie.fit(build_frame(EPISODE_PAIR * repeat_count), **options).to_dict()
    assert (result["policy"]["near"], result["values"]["near"]) == ("finish", 1)
    assert result["successor_only"] == []


def test_state_entered_once_at_the_end_is_not_terminal():
    result = glie.fit(build_frame([*EPISODE_PAIR * 40, ("near", "explore", 0, "unknown")]))
    assert result.successor_only == ["unknown"]


@pytest.mark.parametrize("column", ["terminated", "truncated"])
def test_explicit_flags_are_not_overridden(column):
    frame = build_frame(EPISODE_PAIR * 40)
    flag = pl.col("reward") != 0 if column == "truncated" else pl.lit(False)
    assert not glie.read_log(frame.with_columns(flag.alias(column))).terminated.any()


@pytest.mark.parametrize("game_count", [100, 3000])
@pytest.mark.parametrize("shuffle", [False, True])
def test_rare_final_positions_are_terminal(game_count, shuffle):
    games = play_random_games(game_count).sample(fraction=1, shuffle=shuffle, seed=0)
    log = glie.read_log(games.drop("terminated"))
    assert log.terminated.tolist() == games["terminated"].to_list()


def test_wins_are_terminal_in_a_sample_of_steps():
    games = play_random_games(3000).sample(2000, shuffle=True, seed=0)
    terminated = glie.read_log(games.drop("terminated")).terminated
    assert terminated[games["reward"] != 0].all()
    assert not terminated[~games["terminated"]].any()


@pytest.mark.parametrize("state_count", [30, 3000, 10**9])
@pytest.mark.parametrize("sample_size", [None, 1000])
def test_truncations_of_a_continuing_task_are_not_terminal(state_count, sample_size):
    paths = np.random.default_rng(0).integers(state_count, size=(300, 11))
    frame = pl.DataFrame({"s": paths[:, :-1].ravel(), "a": 0, "r": -1, "sp": paths[:, 1:].ravel()})
    if sample_size:
        frame = frame.sample(sample_size, shuffle=True, seed=0)
    assert not glie.read_log(frame).terminated.any()


def test_later_batch_retracts_an_inference_in_a_saved_fit(tmp_path):
    glie.fit(build_frame(EPISODE_PAIR * 40), gamma=0.5).save(tmp_path / "fit.glie")
    later = build_frame([("won", "pay", -1, "lost")] * 10)
    result = glie.load(tmp_path / "fit.glie").add(later)
    assert result.to_dict()["values"]["near"] == pytest.approx(1 - 0.5)
    assert [note for note in result.notes if "won" in note] == []


def test_entries_accumulate_across_batches():
    batch = build_frame(EPISODE_PAIR)
    assert glie.read_log(batch).terminated.sum() == 0
    assert glie.read_log([batch] * 10).terminated.sum() == 20
