import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("glie", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("glie")

gc.set_threshold(100_000)  # compiling is most of the time, and collecting slows it

# A background job inherits an ignored Ctrl-C, and tests that press it would then never stop.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent / "samples"


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium: the program in GLIE_BROWSER, or else one on the PATH."""
    from playwright.sync_api import sync_playwright

    names = ["chromium", "chromium-browser", "google-chrome", "chrome"]
    names = [os.environ["GLIE_BROWSER"]] if os.environ.get("GLIE_BROWSER") else names
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("GLIE_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("no browser for the end-to-end tests: install Chromium, or set GLIE_BROWSER")
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{feature}" for feature in quiet]
        )
        yield chromium
        chromium.close()
