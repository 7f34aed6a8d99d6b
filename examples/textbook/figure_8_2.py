"""Figure 8.2: planning speeds Dyna-Q through a maze."""

from common import choose_count, create_axes, show_or_save

import glie

rules = {
    f"{n} planning steps": glie.DynaQ(alpha=0.1, epsilon=0.1, planning_steps=n) for n in (0, 5, 50)
}
result = glie.compare("dyna-maze", rules, episodes=50, seeds=choose_count(30))

left, right = create_axes("Figure 8.2", columns=2)
glie.plot.world("dyna-maze", left)
glie.plot.curves(result, right, what="lengths").set(xlim=(2, 50), ylim=(0, 850))

show_or_save(__file__)
