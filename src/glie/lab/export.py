"""Exports a session as a world file, and as command lines that reproduce each panel."""

import re

from glie.io.worlds.world_file import format_world_toml
from glie.lab.config import LearnerConfig
from glie.lab.panel_run import PanelRun
from glie.lab.presets import get_presets
from glie.lab.session import Session
from glie.lab.update_explanation import JsonDict

WORLD_FILENAME = "lab-world.toml"
DEFAULT_EPISODES = 1_000


def export_session(session: Session) -> JsonDict:
    """Return the world's TOML and one `glie train` command per panel."""
    grid_config = session.config.world
    is_preset = get_presets().get(grid_config.name) == grid_config
    used_symbols, options = set("".join(grid_config.map)), grid_config.options
    options["legend"] = {
        symbol: cell for symbol, cell in options["legend"].items() if symbol in used_symbols
    }
    # The name is user input, so only the name of a preset may appear in a shell command.
    world_name = grid_config.name if is_preset else WORLD_FILENAME
    pairs = zip(session.config.learners, session.panel_runs, strict=True)
    return {
        "filename": WORLD_FILENAME,
        "toml": format_world_toml(grid_config.map, **options),
        "needs_file": not is_preset,
        "config_changed": any(
            panel_run.history.config_change_episodes for panel_run in session.panel_runs
        ),
        "commands": [
            _format_command(world_name, learner, panel_run) for learner, panel_run in pairs
        ],
    }


def _format_command(world_name: str, learner: LearnerConfig, panel_run: PanelRun) -> str:
    rule_settings = learner.rule_specific_settings | (
        {"initial_q": learner.initial_q} if learner.initial_q else {}
    )
    settings = ",".join(f"{name}={value}" for name, value in rule_settings.items())
    options = {
        "rule": f"{learner.rule}:{settings}" if rule_settings else learner.rule,
        "alpha": panel_run.trainer.rule.alpha,
        "epsilon": panel_run.trainer.rule.epsilon,
        **_get_budget(panel_run),
        "seed": panel_run.trainer.seeds[0],
    }
    flags = (f"--{name} {_quote_argument(str(value))}" for name, value in options.items())
    return " ".join(["glie train", world_name, *flags])


def _get_budget(panel_run: PanelRun) -> dict[str, int]:
    """Return the training so far: in episodes at an episode boundary, and otherwise in steps."""
    if panel_run.trainer.runner.learners[0]["age"][0]:
        return {"steps": panel_run.steps}
    # If an edit has restarted the episode, no budget is exact, and this is the closest.
    return {"episodes": panel_run.episodes or DEFAULT_EPISODES}


def _quote_argument(text: str) -> str:
    """Quote `text`. For a validated rule, double quotes work alike in sh, cmd and PowerShell."""
    return text if re.fullmatch(r"[\w./:-]+", text) else f'"{text}"'
