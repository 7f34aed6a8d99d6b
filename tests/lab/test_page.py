"""End-to-end tests of the lab in Chromium."""

import base64
import json
import re

import pytest
from lab.setups import make_payload
from playwright.sync_api import expect

import glie
from glie.lab.app import MAX_TABS

pytestmark = pytest.mark.slow

expect.set_options(timeout=60_000)  # allows for compilation with a cold cache


@pytest.fixture(scope="module")
def context(browser):
    permissions = ["clipboard-read", "clipboard-write"]
    browser_context = browser.new_context(reduced_motion="reduce", permissions=permissions)
    browser_context.set_default_timeout(60_000)
    yield browser_context
    browser_context.close()


@pytest.fixture
def open_lab(context, server):
    """Open a configuration or a lesson. No page may throw an error or request another origin."""
    errors = []

    def open_page(fragment=""):
        if isinstance(fragment, dict):
            fragment = base64.urlsafe_b64encode(json.dumps({"setup": fragment}).encode()).decode()
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "request", lambda request: server.url[:-1] in request.url or errors.append(request.url)
        )
        page.goto(f"{server.url}#{fragment}")
        page.wait_for_selector(".summary p")
        return page

    yield open_page
    for page in context.pages:
        page.close()
    assert errors == []


def get_progress_label(page, index=0):
    return page.locator(".progress").nth(index)


def press_keys(page, *keys):
    """Press each key, and wait until its response has been rendered."""
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("body[aria-busy=false]")
        page.evaluate("new Promise(requestAnimationFrame)")


def fill_field(page, name, value):
    page.get_by_label(name, exact=True).first.fill(value)
    press_keys(page, "Enter")
    page.evaluate("document.activeElement.blur()")


def get_cell_center(page, row, column, grid_side=5):
    box = page.locator(".grid").first.bounding_box()
    cell_size = min(box["width"], box["height"]) / grid_side
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return x + (column - (grid_side - 1) / 2) * cell_size, y + (
        row - (grid_side - 1) / 2
    ) * cell_size


def export_toml(page):
    press_keys(page, "x")
    text = page.inner_text("#toml")
    press_keys(page, "Escape")
    return text


def evaluate_expression(text):
    """Evaluate an arithmetic expression as the page displays it."""
    for symbol, operator in {"−": "-", "·": "*"}.items():
        text = text.replace(symbol, operator)
    assert re.fullmatch(r"[-+*(). \de]+", text)
    return eval(text)


def test_displayed_updates_are_consistent_and_back_undoes_a_step(open_lab):
    settings = {"alpha": "0.3", "epsilon": "0.8", "initial_q": 7}
    rules = ("sarsa", "q-learning", "expected-sarsa")
    learners = [{"rule": rule, **settings} for rule in rules]
    page, detail_texts = open_lab(make_payload(*learners, step_reward=-1.5, map=["S.", ".G"])), []
    press_keys(page, *"eeee")
    for _ in range(8):
        press_keys(page, "s")
        detail_texts.append(page.locator(".detail").all_inner_texts())
        lines = page.locator(".equations > :nth-child(even)").all_inner_texts()
        assert len(lines) == 3 * 5
        for targets, update, result in zip(lines[1::5], lines[3::5], lines[4::5], strict=True):
            target = list(map(evaluate_expression, targets.split("=")))
            assert target[0] == pytest.approx(target[-1], rel=0.001, abs=0.01)
            assert evaluate_expression(update) == pytest.approx(
                evaluate_expression(result), rel=0.001, abs=0.01
            )
    assert "explored" in str(detail_texts)
    press_keys(page, "b", "ArrowLeft")
    assert page.locator(".detail").all_inner_texts() == detail_texts[-3]


def test_monte_carlo_shows_backward_pass_at_episode_end(open_lab):
    page = open_lab(make_payload({"rule": "monte-carlo", "alpha": "1/n"}, map=["S..G"]))
    page.click("#step")
    expect(page.locator(".detail")).to_contain_text("Q waits for the end of the episode")
    page.click("#episode")
    expect(page.locator(".detail")).to_contain_text("Backward pass")
    returns = page.locator("td:nth-child(2)").all_inner_texts()
    assert returns[:2] == ["100 + 0.9·0 = 100", "0 + 0.9·100 = 90"]
    expect(get_progress_label(page)).to_contain_text(f"1 episode · {len(returns)} steps")


def test_first_lesson_runs_to_completion(open_lab):
    page = open_lab()
    page.get_by_role("button", name="Run to episode 100").click()
    page.get_by_role("button", name="Run 1,000 seeds").click()
    expect(page.locator("#lesson-page")).to_have_text("3 of 4")
    rule = glie.Sarsa(alpha=0.01, epsilon=0.1)
    seed = int(page.get_by_label("Seed", exact=True).input_value())
    trapped = glie.train("gridworld", rule, episodes=100, seeds=1000, seed=seed).grade().trapped
    expect(page.locator(".detail").first).to_contain_text(
        f"{int(trapped.sum() + 5) // 10}% trapped"
    )
    press_keys(page, "n")
    expect(page.locator("#lesson-page")).to_have_text("4 of 4")
    expect(get_progress_label(page, 1)).to_contain_text("1,000 episodes")


def test_histogram_button_works_before_training(open_lab):
    page = open_lab(make_payload("q-learning"))
    page.click("#histogram")
    expect(page.locator(".detail")).to_contain_text(re.compile("^1,000 seeds after 100 episodes"))


def test_paint_during_playback_then_rewind_and_reset(open_lab):
    page = open_lab(make_payload("q-learning"))
    press_keys(page, "+", "+", "+", "p")
    expect(get_progress_label(page)).not_to_contain_text(re.compile("^0 episodes"))
    page.get_by_role("button", name="Wall").click()
    page.mouse.move(*get_cell_center(page, 4, 0))
    page.mouse.down()
    page.mouse.move(*get_cell_center(page, 4, 3))
    page.mouse.up()
    expect(page.locator("#play")).to_have_text("Pause")
    press_keys(page, "Space")
    expect(page.locator("#play")).to_have_text("Play")
    assert "\n####.\n" in export_toml(page)
    assert not get_progress_label(page).inner_text().startswith("0 episodes")
    page.locator("#timeline").fill("0")
    expect(get_progress_label(page)).to_contain_text(" 0 steps")
    assert "#" not in export_toml(page)
    press_keys(page, "s", "r")
    expect(get_progress_label(page)).to_contain_text(" 0 steps")


def test_keyboard_paints_inspects_and_plans(open_lab):
    page = open_lab(make_payload("q-learning"))
    press_keys(page, "g", "ArrowRight", "4", "Enter")
    expect(page.locator("#optimum")).to_have_text("optimum 100")
    press_keys(page, "0", "ArrowDown")
    expect(page.locator(".detail")).to_contain_text(re.compile(r"Cell 1,1.*↑ up0100"))
    grid = "document.querySelector('.grid').toDataURL()"
    press_keys(page, "Escape", "e", "e")
    images = {page.evaluate(grid)}
    for key in "ovvv":
        press_keys(page, key)
        images.add(page.evaluate(grid))
    assert len(images) == 5
    press_keys(page, "m", "s")
    expect(page.locator(".summary b")).to_have_text(["Sweep 1", "Round 1: evaluate"])
    press_keys(page, "+", "+", "p")
    expect(page.locator(".summary .tag")).to_have_text(["converged"] * 2)


def test_link_file_and_command_preserve_the_configuration(open_lab, tmp_path):
    page = open_lab(make_payload("sarsa"))
    fill_field(page, "Slip", "0.2")
    fill_field(page, "ε", "1/k")
    page.click("#add-learner")
    page.get_by_label("Rule of learner 2").select_option("q-learning")
    press_keys(page, "Escape", "e", "x")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    expected = glie.solve(glie.make("gridworld", slip=0.2)).start_value
    assert glie.solve(tmp_path / "lab-world.toml").start_value == expected
    page.locator("#commands button").last.click()
    assert page.evaluate("navigator.clipboard.readText()") == (
        "glie train lab-world.toml --rule q-learning --alpha 0.1 --epsilon 1/k "
        "--episodes 1 --seed 0"
    )
    page.click("#copy-link")
    restored_page = open_lab(page.evaluate("navigator.clipboard.readText()").partition("#")[2])
    press_keys(restored_page, "e")
    assert (
        restored_page.locator(".panel").all_inner_texts()
        == page.locator(".panel").all_inner_texts()
    )
    press_keys(restored_page, "e")
    expect(get_progress_label(page)).to_contain_text("1 episode")


def test_labels_are_not_parsed_as_markup(open_lab):
    name = '<img src=x onerror="document.title=1">미로'
    legend = {
        "늪": {"kind": "floor", "reward": -2},
        "<": {"kind": "goal", "reward": 1, "ends": True},
    }
    page = open_lab(make_payload(name=name, map=["S늪<"], legend=legend))
    assert page.input_value("#world") == name
    expect(page.locator("#brushes")).to_contain_text("늪<")
    assert "미로" in export_toml(page)
    fill_field(page, "α", "<b>한</b>")
    expect(page.get_by_role("alert")).to_contain_text('alpha cannot be "<b>한</b>"')
    expect(page.get_by_label("α", exact=True)).to_have_value("0.1")
    assert (page.title(), page.locator("img").count()) == ("glie lab", 1)


@pytest.mark.parametrize(
    ("link", "message"), [("eyJzZXR1", "corrupt"), (make_payload(slip=3), "slip must")]
)
def test_invalid_link_shows_error_and_opens_first_lesson(open_lab, link, message):
    page = open_lab(link)
    expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.locator("#lesson-title")).to_have_text("SARSA’s trap")


def test_expired_tab_restarts_with_its_configuration(open_lab, client):
    page = open_lab(make_payload(slip=0.3))
    press_keys(page, "s")
    for _ in range(MAX_TABS):
        client.post("api/tabs", json={"setup": make_payload()})
    press_keys(page, "s")
    expect(page.get_by_role("alert")).to_contain_text("starts over")
    press_keys(page, "s", "s", "s")
    expect(get_progress_label(page)).to_contain_text("3 steps")
    assert "slip = 0.3" in export_toml(page)


def test_layout_fits_projector_and_laptop_viewports(open_lab):
    page = open_lab("glie")
    for width, height in [(1024, 768), (1366, 768), (1920, 1080)]:
        page.set_viewport_size({"width": width, "height": height})
        press_keys(page, "e")
        for control in page.locator("button:visible, input:visible, canvas:visible").all()[::3]:
            box = control.bounding_box()
            assert box["x"] + box["width"] <= width
            assert box["y"] + box["height"] <= height
        grid = page.locator(".grid").first.bounding_box()
        assert min(grid["width"], grid["height"]) >= 5 * 42  # room for four numbers in a cell
