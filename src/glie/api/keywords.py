"""Routes the extra keyword arguments of `glie.train` to the rule and the world."""

import difflib
from collections.abc import Callable, Mapping

from glie.api.rules import RuleLike, get_setting_names, make_rule
from glie.api.worlds import WorldLike, get_declared_options, get_parameter_names, make
from glie.rules.base import Rule
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.worlds.base import World
from glie.worlds.registry import COMMON_OPTIONS


def make_world_and_rule(
    world: WorldLike,
    rule: RuleLike,
    keywords: Mapping[str, object],
    caller: Callable[..., object],
    horizon: int | None = None,
) -> tuple[World, Rule]:
    """Build the rule with the `keywords` that are its settings, and the world with the others.

    The parameters of `caller`, the function that received `keywords`, are among the suggestions
    for a misspelled keyword.
    """
    setting_names = get_setting_names(rule) if keywords else set()
    option_names = {*get_declared_options(world), *COMMON_OPTIONS} if keywords else set()
    if name := min(keywords.keys() & setting_names & option_names, default=""):
        raise GlieError(
            f"{name} is both a setting of the rule and an option of the world. Pass it to one of "
            f'them, as in glie.make(world, {name}=…) or rule="NAME:{name}=…".'
        )
    settings = {name: value for name, value in keywords.items() if name in setting_names}
    options = {name: value for name, value in keywords.items() if name not in setting_names}
    if horizon is not None:
        options["horizon"] = horizon
        option_names.add("horizon")
    try:
        world = make(world, **options)
    except GlieError as error:
        # A file or an environment may accept more than `option_names`: only `make` can reject one.
        valid_names = setting_names | option_names | get_parameter_names(caller)
        for name in options:
            is_rejected = name not in option_names and name in str(error)
            if is_rejected and difflib.get_close_matches(name, valid_names, cutoff=0.75):
                raise create_unknown_name_error("keyword", name, valid_names - {name}) from error
        raise
    return world, make_rule(rule, world, **settings)
