"""`glie fit` and `glie evaluate-log`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from glie.cli import options
from glie.cli.option_groups import OutputOptions, PrintOptions, RateOptions
from glie.cli.options import make_count_option
from glie.cli.output import print_afterwards, print_json, print_status, redirect_stdout_to_stderr
from glie.io.access import allow_update
from glie.utils.errors import GlieError

if TYPE_CHECKING:
    from glie.offline.fitting import Fit

LOG_HELP = "A table of steps (CSV, TSV, Parquet, xlsx, JSON Lines) or a Minari dataset."
Terminal = Annotated[
    list[str] | None,
    Option(metavar="STATE", help="A state whose entry ends the episode. Repeat for more."),
]
Gamma = Annotated[float | None, Option(metavar="G", help="The discount; 0.99, or a saved file's.")]
Seed = Annotated[
    int | None, make_count_option("--seed", "Seeds the split of the log; 0 by default.")
]


def run_fit(
    *,
    logs: Annotated[
        list[str],
        Argument(metavar="LOG...", help=f"{LOG_HELP} Later batches may follow it, or a saved fit."),
    ],
    gamma: Gamma = None,
    caution: Annotated[
        float | None,
        Option(
            metavar="Z",
            help="Standard errors that count against an action; 2.5 by default. 0 chooses by plain "
            "estimates.",
        ),
    ] = None,
    rule: options.RuleName = None,
    rates: RateOptions,
    passes: Annotated[
        int | None, make_count_option("--passes", "Replay the log so many times; once by default.")
    ] = None,
    seed: Seed = None,
    columns: options.Columns = None,
    terminal: Terminal = None,
    save: Annotated[
        str | None, Option(metavar="FILE", help="Keep the fit, with its log, in this file.")
    ] = None,
    output: OutputOptions,
    printing: PrintOptions,
) -> None:
    """Find a policy from a log, and say how far it can be trusted.

    It estimates a model from counts and solves it exactly, unless --rule names a rule to replay
    the log through.
    """
    from glie.api.offline import fit
    from glie.api.rules import make_rule
    from glie.serialization.archive import check_archive_path, is_archive_path

    if save is not None:
        check_archive_path(save, overwrite=output.overwrite)
    # A saved fit holds its whole log, so a fit that extends it may replace it.
    with redirect_stdout_to_stderr(), allow_update(save if is_archive_path(save) else None):
        settings = _read_saved_settings(logs) | options.drop_unset_options(
            gamma=gamma, caution=caution, passes=passes, seed=seed, rule=rule
        )
        if rule_settings := rates.to_dict():
            if settings.get("rule") is None:
                raise GlieError(
                    f"--{next(iter(rule_settings))} is a setting of a rule. Add --rule."
                )
            settings["rule"] = make_rule(settings["rule"], **rule_settings)
        result = fit(logs, columns=columns, terminal=terminal, **settings)
        if save is not None:
            result.save(save, overwrite=output.overwrite)
            print_status(f"saved in {save}")
    show_fit(result, output, printing)


def run_evaluate_log(
    logs: Annotated[list[str], Argument(metavar="LOG...", help=LOG_HELP)],
    policy: Annotated[
        str,
        Argument(
            metavar="POLICY",
            help='A table, JSON or .npy file of a policy, a saved fit or run, or "random".',
        ),
    ],
    gamma: Gamma = None,
    world: Annotated[
        str | None,
        Option("--world", metavar="WORLD", help="Use this world's states, actions and γ."),
    ] = None,
    seed: Seed = None,
    columns: options.Columns = None,
    terminal: Terminal = None,
    as_json: options.Json = False,
) -> None:
    """Estimate what a policy would earn, from a log of other behaviour."""
    from glie.api.offline import evaluate_log
    from glie.serialization.archive import is_archive_path

    with redirect_stdout_to_stderr():
        if gamma is None and world is None and not is_archive_path(policy):
            gamma = _read_saved_settings(logs).get("gamma")
        evaluation = evaluate_log(
            logs,
            policy,
            gamma=gamma,
            seed=seed or 0,
            columns=columns,
            terminal=terminal,
            world=world,
        )
    if as_json:
        print_json(evaluation.to_dict())
    else:
        from glie.display.terminal.offline import print_log_evaluation

        print_log_evaluation(evaluation)


def show_fit(fit: Fit, output: OutputOptions, printing: PrintOptions) -> None:
    """Write the report of a fit, and print the fit."""
    with print_afterwards(partial(_print_fit, fit, printing)):
        if output.report is not None:
            from glie.display.html.fits import build_fit_report

            output.write_report(partial(build_fit_report, fit))


def _print_fit(fit: Fit, printing: PrintOptions) -> None:
    if printing.as_json:
        print_json(fit.to_dict(with_q=printing.show_q))
    else:
        from glie.display.terminal.offline import print_fit

        print_fit(fit, show_q=printing.show_q)


def _read_saved_settings(logs: list[str]) -> dict[str, Any]:
    """Return the settings of the first saved fit among `logs`, or {} if there is none."""
    from glie.serialization.archive import is_archive_path, open_archive

    for path in filter(is_archive_path, logs):
        from glie.serialization.fits import read_fit_config

        with open_archive(path, "fit") as archive:
            return dict(vars(read_fit_config(archive)))
    return {}
