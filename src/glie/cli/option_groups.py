"""Dataclasses of options that several commands share, and their expansion for Typer."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args, get_origin

from typer import Context, Option

from glie.cli.command_line import format_invocation, iterate_passed_values
from glie.cli.options import (
    Columns,
    Json,
    Overwrite,
    drop_unset_options,
    make_count_option,
    make_option,
)
from glie.cli.output import print_status
from glie.io.access import declare_outputs
from glie.utils.options import parse_options, parse_value

if TYPE_CHECKING:
    from glie.display.html.page import ReportPage
    from glie.worlds.base import World

_OUTPUT_FLAGS = ("--report", "--save", "--checkpoint", "--record")
_UNREPORTED_FLAGS = (*_OUTPUT_FLAGS, "--overwrite", "--json", "--scheduler")


@dataclass
class WorldOptions:
    """The options that configure a world."""

    assignments: Annotated[
        list[str] | None,
        make_option("--set", "KEY=VALUE", "An option of the world. Repeat for more."),
    ] = None
    max_steps: Annotated[
        int | None, make_count_option("--max-steps", "The time limit of an episode.")
    ] = None
    horizon: Annotated[
        int | None,
        make_count_option(
            "--horizon", "End each episode after N steps; the state includes the step."
        ),
    ] = None
    columns: Columns = None
    bins: Annotated[
        str | None,
        make_option(
            "--bins", "N[,N...]", "Cut continuous observations into so many bins a dimension."
        ),
    ] = None

    def to_dict(self) -> dict[str, Any]:
        """Return the keyword arguments for `glie.make`."""
        text = self.bins
        bins = text and parse_value(f"[{text.strip('[]()')}]" if "," in text else text)
        return parse_options(self.assignments or []) | drop_unset_options(
            max_steps=self.max_steps, horizon=self.horizon, columns=self.columns, bins=bins
        )

    def make_world(self, name: str) -> World:
        """Return the world called `name`, with these options."""
        from glie.api.worlds import make

        return make(name, **self.to_dict())


@dataclass
class RateOptions:
    """The learning rate and the exploration rate of a rule."""

    alpha: Annotated[
        str | None,
        make_option("--alpha", "A", "The step size: a number or a schedule, such as 1/n^0.6."),
    ] = None
    epsilon: Annotated[
        str | None,
        make_option(
            "--epsilon", "E", "The chance to explore: a number, 1/k, linear:1:0.05 and so on."
        ),
    ] = None

    def to_dict(self) -> dict[str, Any]:
        """Return the rule settings that were passed."""
        return drop_unset_options(**vars(self))


@dataclass
class OutputOptions:
    """The options for output files. Construction rejects conflicting outputs before any work.

    Attributes:
        command: The command line for the report to quote. It omits the options that only say where
            work and results go, so that it can be rerun as it is.
    """

    context: Context
    report: Annotated[
        str | None,
        make_option("--report", "FILE.html", "Write the result as one page, with pictures."),
    ] = None
    overwrite: Overwrite = False
    command: str = field(default="", init=False)

    def __post_init__(self) -> None:
        values = iterate_passed_values(self.context)
        declare_outputs({flag: str(value) for flag, value in values if flag in _OUTPUT_FLAGS})
        if self.report is not None:
            from glie.display.html.page import check_report_path

            check_report_path(self.report, overwrite=self.overwrite)
            self.command = format_invocation(self.context, _UNREPORTED_FLAGS)

    def write_report(self, build_page: Callable[[str], ReportPage]) -> None:
        """Write the page that `build_page` makes of `command`, if `--report` was passed."""
        if self.report is not None:
            build_page(self.command).write_html(self.report, overwrite=self.overwrite)
            print_status(f"wrote the report {self.report}")


@dataclass
class PrintOptions:
    """The options that select what is printed."""

    show_q: Annotated[bool, Option("--show-q", help="Show every action's value.")] = False
    as_json: Json = False


class Omit(frozenset[str]):
    """`Annotated[Group, Omit("name")]` gives a command the group without the field `name`."""

    def __new__(cls, *field_names: str) -> Self:
        return super().__new__(cls, field_names)


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each dataclass parameter replaced, in place, by its fields.

    Typer reads one option per parameter of the signature, and has no option groups.
    """
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[type, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        hint = parameter.annotation
        group, omitted = get_args(hint) if get_origin(hint) is Annotated else (hint, ())
        if isinstance(group, type) and is_dataclass(group):
            fields = inspect.signature(group).parameters
            groups[name] = group, [key for key in fields if key not in omitted]
            parameters += [fields[key] for key in groups[name][1]]
        else:
            parameters.append(parameter)

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def call_command(**values: object) -> None:
        for name, (group, keys) in groups.items():
            values[name] = group(**{key: values.pop(key) for key in keys})
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(call_command)["__signature__"] = inspect.Signature(keywords)
    return call_command
