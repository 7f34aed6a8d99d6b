"""Reconstruction of the command line, for a report to quote."""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterator

from typer import Context


def iterate_passed_values(context: Context) -> Iterator[tuple[str, object]]:
    """Yield the flag, or the argument's name, and the value of everything that the user passed."""
    for parameter in context.command.params:
        name = parameter.name or ""
        value, source = context.params.get(name), context.get_parameter_source(name)
        if source is not None and source.name != "DEFAULT":
            for item in value if isinstance(value, list | tuple) else [value]:
                yield parameter.opts[0], item


def format_invocation(context: Context, omitted_flags: Collection[str]) -> str:
    """Return the current command line without `omitted_flags`, and with its paths redacted."""
    from glie.io.paths import redact_path

    arguments, options = [], []
    for flag, value in iterate_passed_values(context):
        text = (
            str(value).removesuffix(".0") if isinstance(value, float) else redact_path(str(value))
        )
        if not flag.startswith("-"):
            arguments.append(text)
        elif flag not in omitted_flags:
            options += [flag] if value is True else [flag, text]
    return format_shell_command(context.command_path.split()[1:], arguments, options)


def format_shell_command(command: list[str], arguments: list[str], options: list[str]) -> str:
    """Return a `glie` command line, quoted for this system's shell."""
    needs_separator = any(argument.startswith("-") for argument in arguments)
    tokens = [*options, "--", *arguments] if needs_separator else [*arguments, *options]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["glie", *command, *tokens])
