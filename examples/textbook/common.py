"""What the scripts share: their two options, and showing or saving the figure."""

import argparse
from pathlib import Path

from matplotlib import pyplot

parser = argparse.ArgumentParser(description="Redraw a figure of Sutton and Barto, 2nd edition.")
parser.add_argument(
    "--save", metavar="DIRECTORY", type=Path, help="write a PNG, and open no window"
)
parser.add_argument("--quick", action="store_true", help="a few runs in place of the book's count")
options = parser.parse_args()


def choose_count(book_count, quick=3):
    """The book's number, or with --quick a small one."""
    return quick if options.quick else book_count


def create_axes(title, rows=1, columns=1, size=(5.5, 4.2)):
    """The axes of a new figure, each about `size` inches."""
    inches = size[0] * columns, size[1] * rows + 0.4
    figure, axes = pyplot.subplots(rows, columns, figsize=inches, layout="constrained")
    figure.suptitle(title)
    return axes


def show_or_save(script):
    """Show the figure, or save it under the script's name."""
    if options.save is None:
        pyplot.show()
    else:
        options.save.mkdir(parents=True, exist_ok=True)
        path = options.save / f"{Path(script).stem}.png"
        if path.exists():
            parser.exit(2, f"{path} already exists. Remove it, or name another directory.\n")
        pyplot.gcf().savefig(path)
    pyplot.close()
