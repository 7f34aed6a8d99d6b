"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def show_progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction completed. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("preparing (the first use of a rule compiles it)", total=None)
        yield lambda fraction: bar.update(task, description=label, total=1, completed=fraction)
