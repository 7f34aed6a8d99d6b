"""Figure 3.2: the values of the random policy in the grid with two teleports."""

from common import create_axes, show_or_save

import glie

values = glie.evaluate("teleport-grid", "random")

left, right = create_axes("Figure 3.2", columns=2)
glie.plot.world("teleport-grid", left)
glie.plot.values(values, right)

show_or_save(__file__)
