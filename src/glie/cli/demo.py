"""`glie demo`."""

from glie.cli import options
from glie.cli.output import print_json


def run_demo(seed: options.Seed = 0, as_json: options.Json = False) -> None:
    """Two lessons from a 5×5 grid world, computed while you wait."""
    from glie.display.terminal.demo import lessons_to_dict, print_lessons
    from glie.display.terminal.progress import show_progress_bar
    from glie.experiments.demo import run_demo_experiments

    with show_progress_bar("learning") as update_progress:
        lessons = run_demo_experiments(seed, update_progress)
    if as_json:
        print_json(lessons_to_dict(lessons))
    else:
        print_lessons(lessons)
