"""Figure 8.5: a short cut opens, and only Dyna-Q+ finds it."""

from changing_maze import draw_figure
from common import show_or_save

draw_figure("Figure 8.5", [".########", ".#######."], change=3000, steps=6000)

show_or_save(__file__)
