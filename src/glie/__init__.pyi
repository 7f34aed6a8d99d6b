from .core.errors import GlieError as GlieError
from .worlds.grid import grid as grid
from .worlds.mdp import MDP as MDP
from .worlds.world import World as World

__version__: str
