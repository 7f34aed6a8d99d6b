"""ICU-Sepsis, read from its own package.

The model is the work of Kartik Choudhary, Dhawal Gupta and Philip S. Thomas, who estimated it from
the MIMIC-III records and publish it under the MIT licence. It is a benchmark, not medical advice.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from glie.utils.array_types import FloatArray
from glie.utils.errors import import_optional_dependency
from glie.worlds.mdp.model import MDP

TERMINAL_STATES = (713, 714, 715)  # death, survival, and the absorbing state after both
ATTRIBUTION = (
    "ICU-Sepsis is by Choudhary, Gupta and Thomas (the icu-sepsis package, MIT licence), "
    "estimated from the MIMIC-III records."
)


def make_icu_sepsis() -> MDP:
    """Build ICU-Sepsis, which has 716 patient states and 25 treatments.

    Source: the icu-sepsis package of Choudhary, Gupta and Thomas, which the extra `sepsis`
    installs. Survival has reward 1 and γ = 1, so a value is a survival probability. The time limit
    is 500 steps. There are no options.
    """
    P, R, start = map(_load_array, ("tx_mat", "r_mat", "d_0"))
    world = MDP.from_arrays(P, R, start, TERMINAL_STATES, gamma=1, max_steps=500)
    world.notes += (ATTRIBUTION,)
    return world


def clinicians_policy() -> FloatArray:
    """Load the clinicians' policy of the world "icu-sepsis", a behaviour policy and a baseline.

    It is the expert policy of the icu-sepsis package, by Choudhary, Gupta and Thomas.

    Returns:
        (716, 25) The frequency with which clinicians chose each treatment in each state.

    Raises:
        GlieError: If the extra `sepsis` is not installed.
    """
    return _load_array("expert_policy")


def _load_array(name: str) -> FloatArray:
    # Locate the data without importing the package, whose import of `gym` prints a warning.
    spec = find_spec("icu_sepsis") or import_optional_dependency("icu_sepsis", "sepsis").__spec__
    package_directory = Path(str(spec and spec.origin)).parent
    with np.load(package_directory / "envs" / "assets" / "dynamics.npz") as arrays:
        return np.asarray(arrays[name], np.float64)
