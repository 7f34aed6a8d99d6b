"""Shared plot styling: axes, colours, and labels that are never parsed as mathematics."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from typing import Any, Literal
from unicodedata import east_asian_width

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure

from glie.utils.formatting import escape_control_characters

# The Okabe-Ito palette, which is distinguishable with any common colour vision deficiency.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, "#cc79a7", "#56b4e9", "#000000")
FOREGROUND_COLOR = "#1c2128"
MAX_LABEL_LENGTH = 28

type StyleOptions = dict[str, Any]
"""Keyword arguments for a Matplotlib artist."""

_OUTSIDE_LEGEND: StyleOptions = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}

_UNSIZED_GID = "glie-unsized"
_FALLBACK_FONTS = (
    *("Noto Sans CJK KR", "Noto Sans CJK JP", "Noto Sans KR", "NanumGothic"),
    *("Apple SD Gothic Neo", "Hiragino Sans", "Arial Unicode MS"),
    *("Malgun Gothic", "Microsoft YaHei", "Yu Gothic", "Nirmala UI"),
)


def create_offscreen_axes() -> Axes:
    """Create axes outside pyplot, so that no window opens. The first plot sets their size."""
    return Figure(layout="constrained").add_subplot(gid=_UNSIZED_GID)


def get_or_create_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `ax`, or new axes of `size` inches. Only offscreen axes are resized."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if ax.get_gid() == _UNSIZED_GID and isinstance(ax.figure, Figure):
        ax.set_gid("")
        ax.figure.set_size_inches(size)
    return ax


def get_plain_text_style() -> StyleOptions:
    """Return text properties that disable mathtext and add fallback fonts, such as for Korean."""
    families = [*matplotlib.rcParams["font.family"], *_get_fallback_fonts()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def truncate_label(label: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Escape control characters, and elide the middle of a label longer than `max_length`.

    >>> truncate_label("a\\tb"), truncate_label("abcdefghij", 7)
    ('a\\\\tb', 'abc…hij')
    """
    text, half = escape_control_characters(label), (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[-half:]}"


def set_title(ax: Axes, text: str, detail: str = "") -> None:
    """Set a left-aligned title, with `detail` on a second line."""
    lines = (truncate_label(line, 64) for line in (text, detail) if line)
    ax.set_title("\n".join(lines), loc="left", fontsize="medium", **get_plain_text_style())


def set_axis_labels(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(truncate_label(x, 60), **get_plain_text_style())
    ax.set_ylabel(truncate_label(y, 60), **get_plain_text_style())


def set_tick_labels(axis: XAxis | YAxis, labels: Sequence[object], max_count: int = 40) -> None:
    """Put `labels` at 0, 1, 2 …, thinned to at most `max_count` ticks."""
    strides = (k * 10**power for power in count() for k in (1, 2, 5))
    stride = next(stride for stride in strides if stride * max_count >= len(labels))
    first_label = str(labels[0]) if len(labels) else ""
    # Labels that count up from a small number get round ticks.
    start = -int(first_label) % stride if first_label.isdecimal() and len(first_label) < 3 else 0
    positions = range(start, len(labels), stride)
    texts = [truncate_label(labels[i]) for i in positions]
    rotation: StyleOptions = {}
    if isinstance(axis, XAxis) and len(texts) * (max(map(len, texts), default=0) + 1) > 64:
        rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(positions, texts, fontsize="small", **rotation, **get_plain_text_style())


def estimate_label_width(labels: Iterable[object]) -> float:
    """Estimate the widest tick label in inches. East Asian wide characters count double."""
    widths = ([1 + (east_asian_width(c) == "W") for c in truncate_label(label)] for label in labels)
    return 0.06 * max(map(sum, widths), default=0)


def add_legend(
    ax: Axes, handles: Sequence[Artist] = (), *, outside: bool = False, loc: str | None = None
) -> None:
    """Add a plain-text legend of `handles` or all labelled artists, at `loc` or beside the axes."""
    handles = handles or ax.get_legend_handles_labels()[0]
    names = [truncate_label(str(handle.get_label()).lstrip(), 44) for handle in handles]
    options = _OUTSIDE_LEGEND if outside else {"loc": loc}
    for text in ax.legend(handles, names, fontsize="small", **options).get_texts():
        text.set(**get_plain_text_style())


def escape_legend_label(name: str) -> str:
    """Return `name` as an artist's label. Matplotlib hides labels with a leading underscore."""
    return f" {name}" if name.startswith("_") else name


def get_line_style(index: int) -> StyleOptions:
    """Return the style of line `index`. The dash pattern changes when the palette repeats."""
    dash_index, color_index = divmod(index, len(PALETTE))
    return {
        "color": PALETTE[color_index],
        "linestyle": ("-", "-.", ":")[dash_index % 3],
        "linewidth": 1.6,
    }


def draw_optimum_line(ax: Axes, value: float, *, vertical: bool = False) -> None:
    (ax.axvline if vertical else ax.axhline)(
        value,
        color=FOREGROUND_COLOR,
        linestyle="--",
        linewidth=1,
        label=f"optimum {format_compact_number(value, 4)}",
    )


def style_chart(ax: Axes, x_label: str, y_label: str, grid_axis: Literal["x", "y"] = "y") -> None:
    """Label the axes of a line, bar or scatter chart, and give it gridlines and an open frame."""
    set_axis_labels(ax, x_label, y_label)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid_axis, alpha=0.25)
    ax.set_axisbelow(True)


def format_compact_number(value: float, digits: int = 3) -> str:
    """Format a number to fit in a grid cell.

    >>> [format_compact_number(x) for x in (59.049, -0.5, 1234.5, 2.5e-7, 3e8, -float("inf"))]
    ['59', '−0.5', '1234', '2e−7', '3e8', '−∞']
    """
    if 10 ** (digits - 1) <= abs(value) < 1e5:
        text = f"{value:.0f}"
    elif 0 < abs(value) < 1e-3 or abs(value) >= 1e5:
        text = f"{value:.{int(abs(value) > 1) + 1}g}".replace("e-0", "e-").replace("e+0", "e")
    else:
        text = f"{value + 0.0:.{digits - bool(abs(value) < 0.1)}g}"
    return text.replace("-", "−").replace("inf", "∞")


@cache
def _get_fallback_fonts() -> list[str]:
    return [name for name in _FALLBACK_FONTS if name in font_manager.get_font_names()]
