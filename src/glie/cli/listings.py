"""`glie worlds` and `glie rules`."""

from typing import Any

from glie.cli import options
from glie.cli.output import print_json


def list_worlds(as_json: options.Json = False) -> None:
    """List the built-in worlds and their options."""
    from glie.worlds.registry import WORLD_REGISTRY

    _print_entries(
        "worlds",
        [
            (name, entry.description, entry.default_options)
            for name, entry in WORLD_REGISTRY.items()
        ],
        "Change an option with --set KEY=VALUE. S&B is Sutton and Barto, second edition.\n"
        "A world can also be a Gymnasium id (Taxi-v4), a text map, a TOML world file, "
        "a transition table, or problem.py:name.",
        as_json,
    )


def list_rules(as_json: options.Json = False) -> None:
    """List the learning rules and their settings."""
    from glie.rules.registry import get_builtin_rules

    _print_entries(
        "rules",
        [
            (name, " ".join((cls.__doc__ or "").split("\n\n")[0].split()), cls().json_settings)
            for name, cls in get_builtin_rules().items()
        ],
        "Change a setting as in --rule n-step-sarsa:n=8,initial_q=1. Instead of epsilon, "
        "temperature= selects softmax exploration and ucb= upper confidence bounds.",
        as_json,
    )


def _print_entries(
    json_key: str, entries: list[tuple[str, str, dict[str, Any]]], footer: str, as_json: bool
) -> None:
    if as_json:
        keys = "name", "description", "options"
        print_json({json_key: [dict(zip(keys, entry, strict=True)) for entry in entries]})
    else:
        from glie.display.terminal.printing import print_listing

        print_listing(entries, footer)
