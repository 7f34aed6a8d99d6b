"""Maps that are given by path, and maps that are too large."""

import tracemalloc

import pytest

import glie


@pytest.mark.parametrize("path_type", [str, lambda path: path])
def test_racetrack_reads_a_path(tmp_path, path_type):
    path = tmp_path / "track.txt"
    path.write_text("...G\n.###\nS###\n")
    world = glie.make("racetrack", track=path_type(path))
    assert glie.solve(world).start_value == pytest.approx(-3.5667901)
    path.unlink()
    assert glie.make(world.origin[0], **world.origin[1]).states == world.states
    with pytest.raises(glie.GlieError, match="no such file"):
        glie.make("racetrack", track=path_type(path))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"track": "....\n.##.\nS##G"}, "only up and to the right"), ({"noise": 1}, "noise=1")],
)
def test_unreachable_finish_raises(options, cause):
    with pytest.raises(glie.GlieError, match=f"finish is unreachable.*{cause}"):
        glie.make("racetrack", **options)


def test_frozen_lake_reads_a_path(tmp_path):
    path = tmp_path / "lake.txt"
    path.write_bytes(b"SF\r\nHG\r\n")
    assert glie.make("FrozenLake-v1", desc=str(path)).layout.text == "SF\nHG"


@pytest.mark.parametrize("path_type", [str, lambda path: path])
def test_grid_rejects_a_path_and_suggests_make(tmp_path, path_type, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maze.txt").write_text("S.G")
    with pytest.raises(glie.GlieError, match=r"is a path.*glie\.make"):
        glie.grid(path_type((tmp_path / "maze.txt").relative_to(tmp_path)))


@pytest.mark.parametrize(
    ("symbol", "message"), [("S", "GLIE_MEMORY_GB"), (".", "no start"), ("?", "unknown symbol")]
)
def test_large_map_raises_before_its_arrays_are_allocated(symbol, message, monkeypatch):
    monkeypatch.setenv("GLIE_MEMORY_GB", "0.1")
    text = "\n".join(["." * 2000] * 1999 + [symbol * 2000])
    tracemalloc.start()
    try:
        with pytest.raises(glie.GlieError, match=message):
            glie.grid(text)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(text)
    finally:
        tracemalloc.stop()
