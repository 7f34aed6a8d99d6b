"""Every ```python block of a page, and every `glie …` line of its ```sh blocks, runs in order.

A number that a comment claims for a `print` is checked.
"""

import math
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from glie.cli.main import main

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CLAIM_PATTERN = re.compile(r"print\((.*)\)  # (about )?(-?[\d.]+)$", re.M)


def check_claim(value, claim, is_approximate):
    """Check `print(value)  # claim` to the digits shown, or `# about claim` to within 10%."""
    tolerance = 0.5 * 10.0 ** -len(claim.partition(".")[2]) if "." in claim else 0.005
    assert math.isclose(value, float(claim), rel_tol=0.1 * is_approximate, abs_tol=tolerance)


def run_command(line, capsys):
    words = shlex.split(line, comments=True)
    if words[:1] != ["glie"] or words[1] == "lab":  # which serves until it is stopped
        return
    words, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(words[1:])
    out, err = capsys.readouterr()
    assert stop.value.code == 0, f"{line}\n{err}"
    if target:
        Path(target).write_text(out, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    module = ModuleType(f"page_{page.stem}")
    module.check_claim = check_claim
    monkeypatch.setitem(sys.modules, module.__name__, module)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    for language, code in blocks:
        if language == "python":
            checked_code = CLAIM_PATTERN.sub(r'check_claim(\1, "\3", bool("\2"))', code)
            exec(compile(checked_code, page.name, "exec"), vars(module))
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
