from pathlib import Path

import numpy as np
import pytest

import glie
from glie.io.logs.writer import write_log
from glie.serialization.archive import open_archive, write_archive


def test_fit_json_and_text_output(run_command, samples):
    result = run_command(
        "fit", samples / "log-sparse-ids.csv", "--gamma", 0.9, "--show-q", "--json"
    )
    assert result["values"] == pytest.approx({"150101": -0.9, "150102": -1, "302020": 0})
    assert result["policy"] == {"150101": "1", "150102": "2"}
    assert result["n"]["150101"] == {"1": 2, "3": 1}
    text = run_command("fit", samples / "log-sparse-ids.csv", "--show-q")
    assert "too little data" in text
    assert "(none tried)" in text


def test_labels_are_preserved_and_escaped(run_command):
    rows = "007,NA,1,1\n1e3,<b>\x1b[31m,2,1\n7,=1+1,3,1\n"
    Path("log.csv").write_text(f"state,action,reward,done\n{rows}")
    result = run_command("fit", "log.csv", "--report", "fit.html", "--json")
    assert result["policy"] == {"007": "NA", "1e3": "<b>\x1b[31m", "7": "=1+1"}
    assert "\x1b" not in run_command("fit", "log.csv")
    page = Path("fit.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page
    assert "<svg" in page
    assert "glie fit log.csv" in page


def test_record_fit_save_add_export_and_evaluate(run_command, lake):
    train = "train", "FrozenLake-v1", "--epsilon", 0.5, "--steps", 30_000, "--json"
    run_command(*train, "--record", "one.csv")
    run_command(*train, "--record", "two.tsv", "--seed", 1)
    first = run_command("fit", "one.csv", "--gamma", 0.95, "--save", "fit.glie", "--json")
    assert (first["steps"], first["verdict"]) == (30_000, "better")
    assert run_command("show", "fit.glie", "--json") == first
    both = run_command("fit", "one.csv", "two.tsv", "--gamma", 0.95, "--json")
    assert run_command("fit", "fit.glie", "two.tsv", "--json") == both
    assert run_command("solve", "fit.glie", "--json")["start_value"] >= first["start_value"] - 1e-6

    run_command("export", "fit.glie", "policy.csv")
    expected = glie.evaluate(lake, "policy.csv", gamma=0.95).start_value
    for policy in ("policy.csv", "fit.glie"):
        result = run_command("evaluate-log", "two.tsv", policy, "--gamma", 0.95, "--json")
        assert result["estimates"]["model-based"]["value"] == pytest.approx(expected, abs=0.04)
    for inputs in (("two.tsv", "fit.glie"), ("fit.glie", "random")):
        assert run_command("evaluate-log", *inputs, "--json")["gamma"] == 0.95
    assert "doubly-robust" in run_command("evaluate-log", "two.tsv", "random")
    assert "already exists" in run_command("fit", "one.csv", "--save", "fit.glie", code=2)


def test_saved_fit_keeps_its_rule(lake_log, tmp_path):
    fit = glie.fit(lake_log, glie.QLearning(alpha=0.3), passes=2)
    fit.save(tmp_path / "fit.glie")
    loaded = glie.load(tmp_path / "fit.glie")
    assert loaded.to_dict(with_q=True) == fit.to_dict(with_q=True)
    assert np.array_equal(loaded.add(lake_log).q, fit.add(lake_log).q)


@pytest.mark.parametrize(
    ("name", "value"),
    [("log.state", 99), ("log.action", -1), ("log.next_state", -2), ("policy", 4),
     ("log.reward", np.nan), ("log.chance", 0), ("log.terminated", False)],
)  # fmt: skip
def test_corrupt_fit_file_raises(lake, tmp_path, name, value):
    glie.fit(glie.sample_log(lake, episodes=3)).save(tmp_path / "fit.glie")
    with open_archive(tmp_path / "fit.glie") as archive:
        header, arrays = (
            archive.header,
            {key: archive.read_array(key) for key in archive.list_arrays()},
        )
    arrays[name][-1] = value
    write_archive(tmp_path / "bad.glie", "fit", header, arrays)
    with pytest.raises(glie.GlieError, match="is damaged"):
        glie.load(tmp_path / "bad.glie")


def test_errors_name_their_cause(run_command, lake_log):
    Path("log.csv").write_text("s,a,r,sp\n1,1,0,2\n2,1,,1\n")
    assert "row 3" in run_command("fit", "log.csv", code=2)
    write_log(lake_log, "lake.csv")
    assert "Add --rule" in run_command("fit", "lake.csv", "--alpha", 0.1, code=2)
    assert '"goal"' in run_command("fit", "lake.csv", "--terminal", "goal", code=2)


def test_fit_is_accepted_as_log_and_as_policy(tmp_path):
    fit = glie.fit(glie.sample_log("FrozenLake-v1", steps=3_000), gamma=0.9)
    fit.save(file := tmp_path / "a.glie")
    for source in (fit, file):
        assert glie.fit(source, gamma=0.9).to_dict() == fit.to_dict()
    assert glie.evaluate_log(file, file).to_dict() == glie.evaluate_log(fit.log, fit).to_dict()
