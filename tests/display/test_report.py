"""Reports written by the command line and by Python, and opened in Chromium."""

import html
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import glie
from glie.cli.main import main

pytestmark = pytest.mark.slow

SECTION_HEADINGS = ["Diagnosis", "Pictures", "Tables", "Reproduce it"]
SETTINGS = ["--alpha", "0.5", "--epsilon", "0.1", "--episodes", "500", "--metric", "online_return"]


@pytest.fixture
def run_cli(capsys):
    def invoke(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        captured = capsys.readouterr()
        assert exit_info.value.code == status, captured.err
        return captured

    return invoke


@pytest.fixture
def open_report(browser):
    """Open a report offline, and fail if it makes any request or logs to the console."""
    context, errors = browser.new_context(offline=True), []

    def open_page(path):
        page = context.new_page()
        page.on(
            "request", lambda request: request.url == page_url or errors.append(request.url[:80])
        )
        page.on("console", lambda message: errors.append(message.text))
        page.goto(page_url := path.as_uri())
        assert page.locator("h2").all_inner_texts() == SECTION_HEADINGS
        assert page.locator("h1 + div > p").first.get_attribute("class").startswith("verdict")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert all(svg.bounding_box()["height"] > 100 for svg in page.locator("svg").all())
        return page

    yield open_page
    context.close()
    assert [text for text in errors if not text.startswith("data:")] == []


def run_quoted_script(path):
    scope = {}
    exec(html.unescape(re.search("<code>(.*)</code>", path.read_text("utf-8"))[1]), scope)
    return scope["result"]


def test_run_report(trapped_run, open_report, tmp_path):
    trapped_run.report(tmp_path / "trap.html")
    page, grade = open_report(tmp_path / "trap.html"), trapped_run.grade()
    counts = f"{grade.optimal.sum()} of 21 seeds learned an optimal policy, and "
    assert page.inner_text(".verdict").startswith(f"{counts}{grade.trapped.sum()} are trapped.")
    assert page.locator(".finding strong").all_inner_texts() == trapped_run.diagnose().kinds
    assert page.locator("svg").count() == 9
    trapped = page.locator("table").first.locator("td:last-child").all_inner_texts()
    assert trapped == ["yes" if flag else "no" for flag in grade.trapped]


def test_labels_are_escaped_and_quoted_command_reproduces_run(
    special_labels, run_cli, open_report, tmp_path, monkeypatch
):
    table, states, actions = special_labels
    monkeypatch.chdir(table.parent)
    options = ["--steps", "1e3", "--seeds=2", "--epsilon", "1/k^0.25", "--initial-q", "-5"]
    original = run_cli("train", table, *options, "--json", f"--report={tmp_path / 'a.html'}")
    page = open_report(tmp_path / "a.html")
    assert table.stem in page.title()
    assert page.locator("main b, main i, script").count() == 0
    assert set(states) <= set(page.locator("td").all_inner_texts())
    assert {*states, *actions} <= set(page.locator("svg text").all_text_contents())
    program, *arguments = shlex.split(page.inner_text("pre"))
    assert (program, arguments[:2]) == ("glie", ["train", table.name])
    assert json.loads(run_cli(*arguments, "--json").out) == json.loads(original.out)


def test_comparison_report(run_cli, open_report, tmp_path):
    arguments = ["compare", "cliff", "--rule", "sarsa", "--rule", "q-learning", *SETTINGS]
    run_cli(*arguments, "--report", tmp_path / "a.html")
    page = open_report(tmp_path / "a.html")
    assert page.inner_text(".verdict").startswith("sarsa is best by online return")
    assert {"sarsa", "q-learning", "optimum −13"} <= {*page.locator("text").all_text_contents()}
    assert shlex.split(page.inner_text("pre")) == ["glie", *arguments]


def test_sweep_report(run_cli, open_report, tmp_path):
    rules = ["--rule", "sarsa", "--rule", "q-learning"]
    axes = ["--alpha", "0.01,0.02,0.3", "--epsilon", "0.1,0.2", "--metric", "online_return"]
    output = ["--report", tmp_path / "a.html", "--checkpoint", tmp_path / "work"]
    run_cli("sweep", "cliff", *rules, *axes, "--episodes", "50", "--seeds", "6", *output)
    page = open_report(tmp_path / "a.html")
    assert "alpha=0.3" in page.inner_text(".verdict")
    assert "has the highest alpha" in page.inner_text(".finding")
    assert (page.locator("svg").count(), page.locator("tbody tr").count()) == (2, 12)


def test_quoted_python_reproduces_result(tmp_path):
    world, rule = glie.make("gridworld", slip=0.1), glie.Sarsa(epsilon="linear:1:0.1")
    run = glie.train(world, rule, gamma=0.8, steps=500, seeds=[3, 9]).resume(steps=200)
    run.report(tmp_path / "run.html")
    assert np.array_equal(run_quoted_script(tmp_path / "run.html").q, run.q)
    comparison = glie.compare(
        world, {"it's": rule, "other": "q-learning"}, steps=200, seeds=2, seed=4
    )
    sweep_result = glie.sweep(world, [rule], {"alpha": np.array([0.1, 0.2])}, steps=200, seeds=2)
    for result in comparison, sweep_result:
        result.report(tmp_path / "result.html", overwrite=True)
        assert run_quoted_script(tmp_path / "result.html").table().equals(result.table())


@pytest.mark.parametrize("command_name", ["train", "compare", "sweep"])
def test_invalid_report_path_is_rejected_before_training(command_name, run_cli, tmp_path):
    (existing_path := tmp_path / "kept.html").write_text("existing")
    arguments = [
        command_name,
        "no-such-world",
        *["--rule", "sarsa", "--rule", "q-learning"],
        "--report",
    ]
    assert "already exists" in run_cli(*arguments, existing_path, status=2).err
    assert "does not exist" in run_cli(*arguments, tmp_path / "no" / "a.html", status=2).err
    assert "in .html" in run_cli(*arguments, tmp_path / "a.csv", status=2).err
    assert existing_path.read_text() == "existing"


def test_report_and_save_paths_must_differ(run_cli, tmp_path):
    output_options = ["--save", tmp_path / "a.html", "--report", tmp_path / "a.html", "--overwrite"]
    assert "its own file" in run_cli("train", "cliff", *output_options, status=2).err


def test_jupyter_images_load(trapped_run, browser):
    solution, formatter, page = glie.solve("gridworld"), DisplayFormatter(), browser.new_page()
    for result, image_count, expected_text in [
        (solution.world, 1, "25 states"),
        (solution, 1, "start value 59.049"),
        (trapped_run.grade(), 0, "trapped"),
        (trapped_run, 2, "trapped"),
    ]:
        page.set_content(formatter.format(result)[0]["text/html"])
        assert expected_text in page.inner_text("body")
        assert (
            page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == image_count
        )
    page.close()


def test_missing_matplotlib_gives_text_and_install_hint(tmp_path):
    script = """if True:
        import sys
        sys.modules["matplotlib"] = None
        from glie import *
        from glie.cli.main import main

        world = make("cliff")
        print(world._repr_html_(), repr(world))
        for attempt in world.plot, lambda: plot.world(world):
            try:
                attempt()
            except GlieError as error:
                print(error)
        main(["train", "cliff", "--steps", "1e15", "--report", "a.html"])
    """
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=120
    )
    assert process.stdout.startswith(b"None <MDP cliff: 48 states"), process.stderr
    assert (process.stdout.count(b"glie[plot]"), process.stderr.count(b"glie[plot]")) == (2, 1)
    assert process.returncode == 2
