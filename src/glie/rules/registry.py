"""The built-in rules by name. Every concrete rule that `glie` exports is registered."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import walk_packages

import glie.rules
from glie.rules.base import Rule
from glie.rules.strategy import Strategy
from glie.rules.td import OneStep
from glie.utils.errors import create_unknown_name_error


@cache
def get_builtin_rules() -> Mapping[str, type[Rule]]:
    """Return the rule classes by name, in alphabetical order."""
    rule_classes = {
        member.name: member
        for module in walk_packages(glie.rules.__path__, "glie.rules.")
        for name, member in vars(import_module(module.name)).items()
        if name in dir(glie) and isinstance(member, type) and issubclass(member, Rule)
        if member not in (Rule, OneStep, Strategy)
    }
    return dict(sorted(rule_classes.items()))


def get_rule_class(name: str) -> type[Rule]:
    """Return the rule class called `name`, ignoring case, hyphens and underscores."""
    for rule_class in get_builtin_rules().values():
        if _normalize_name(name) in map(_normalize_name, (rule_class.name, rule_class.__name__)):
            return rule_class
    raise create_unknown_name_error("rule", name, get_builtin_rules(), "`glie rules` lists them.")


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower().replace("+", "plus").replace("ized", "ised")))
