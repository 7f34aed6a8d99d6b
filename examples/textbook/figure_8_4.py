"""Figure 8.4: the short path is blocked, and a longer one opens."""

from changing_maze import draw_figure
from common import show_or_save

draw_figure("Figure 8.4", ["########.", ".########"], change=1000, steps=3000)

show_or_save(__file__)
