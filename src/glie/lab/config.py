"""The session configuration: a grid and up to three learners. It cannot name a file or code."""

from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from glie.rules.base import Rule
from glie.rules.registry import get_rule_class
from glie.rules.schedules import Schedule
from glie.utils.errors import GlieError, create_unknown_name_error
from glie.worlds.grid.builder import grid
from glie.worlds.mdp.model import MDP

MAX_GRID_SIDE = 50
MAX_LEARNERS = 3
MAX_TIME_LIMIT = 250_000
MAX_REWARD = 1e6
MAX_RESTART_OUTCOMES = 20_000  # cliff cells × starts: a restart has one outcome per start

BoundedReward = Annotated[float, Field(ge=-MAX_REWARD, le=MAX_REWARD)]
MapSymbol = Annotated[str, Field(min_length=1, max_length=1)]
ScheduleString = Annotated[str, Field(max_length=60)]


class RuleMenuEntry(NamedTuple):
    """A rule whose updates the lab can explain, and its one rule-specific setting."""

    title: str
    setting: str | None = None


LAB_RULES = {
    "monte-carlo": RuleMenuEntry("Monte Carlo"),
    "sarsa": RuleMenuEntry("SARSA"),
    "q-learning": RuleMenuEntry("Q-learning"),
    "expected-sarsa": RuleMenuEntry("Expected SARSA"),
    "double-q-learning": RuleMenuEntry("Double Q"),
    "n-step-sarsa": RuleMenuEntry("n-step SARSA", "n"),
    "sarsa-lambda": RuleMenuEntry("SARSA(λ)", "lam"),
    "dyna-q": RuleMenuEntry("Dyna-Q", "planning_steps"),
}


class LabModel(BaseModel):
    """Data from a page. Types and sizes are validated here, and semantics by the library."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def from_payload(cls, data: bytes | Mapping[str, object]) -> Self:
        """Validate JSON or a mapping, and raise `GlieError` for the first invalid field."""
        try:
            if isinstance(data, bytes):
                return cls.model_validate_json(data)
            return cls.model_validate(data)
        except ValidationError as error:
            first_error = error.errors()[0]
            names = [part for part in first_error["loc"] if isinstance(part, str)]
            raise GlieError(
                f"{(names or ['the request'])[-1][:60]}: {first_error['msg']}."
            ) from None


class CellConfig(LabModel):
    """The definition of a map symbol, as in the legend of a world file."""

    kind: Literal["floor", "start", "goal", "hazard"]
    reward: BoundedReward
    ends: bool = False
    restart: bool = False


class GridConfig(LabModel):
    """The arguments of `glie.grid` that the lab supports."""

    name: str = Field(default="grid", min_length=1, max_length=200)
    map: list[str] = Field(min_length=1)
    legend: dict[MapSymbol, CellConfig] = Field(max_length=16)
    step_reward: BoundedReward = 0.0
    slip: float = 0.0
    wind: list[int] | None = None
    start_anywhere: bool = False
    gamma: float = 0.9
    max_steps: int = Field(default=1_000, le=MAX_TIME_LIMIT)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"map"}, exclude_none=True)

    def build_world(self) -> MDP:
        return _build_world(self.model_dump_json())


@lru_cache(maxsize=16)  # a world caches its optimum and its sampling tables
def _build_world(config_json: str) -> MDP:
    grid_config = GridConfig.model_validate_json(config_json)
    check_grid_size(len(grid_config.map), max(map(len, grid_config.map)))
    cells = "".join(grid_config.map)
    if not set(cells) <= {*"S.#", *grid_config.legend} or len(cells.split()) != 1:
        raise GlieError("a map in the lab is made of S, ., # and the symbols of its legend.")
    start_symbols = [symbol for symbol, cell in grid_config.legend.items() if cell.kind == "start"]
    start_count = (
        len(cells) if grid_config.start_anywhere else sum(map(cells.count, {"S", *start_symbols}))
    )
    restart_count = sum(
        cells.count(symbol) for symbol, cell in grid_config.legend.items() if cell.restart
    )
    if restart_count * start_count > MAX_RESTART_OUTCOMES:
        raise GlieError(
            f"the lab takes at most {MAX_RESTART_OUTCOMES:,} cliff cells × starts, "
            f"not {restart_count * start_count:,}. Use fewer of either."
        )
    return grid(grid_config.map, **grid_config.options)


def check_grid_size(rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_GRID_SIDE:
        raise GlieError(
            f"the lab shows grids up to {MAX_GRID_SIDE}×{MAX_GRID_SIDE}, not {rows:,}×{columns:,}. "
            "`glie train` takes larger ones."
        )


class LearnerConfig(LabModel):
    """One panel's rule. It holds every rule's settings, so switching rules preserves them."""

    rule: str = Field(max_length=60)
    alpha: ScheduleString = "0.1"
    epsilon: ScheduleString = "0.1"
    initial_q: BoundedReward = 0.0
    n: int = Field(default=4, le=16)
    lam: float = 0.8
    planning_steps: int = Field(default=10, le=100)

    @property
    def rule_specific_settings(self) -> dict[str, Any]:
        name = LAB_RULES[self.rule].setting
        return {name: getattr(self, name)} if name else {}

    def build_rule(self) -> Rule:
        if self.rule not in LAB_RULES:
            raise create_unknown_name_error("lab rule", self.rule, LAB_RULES)
        rule = get_rule_class(self.rule)(
            alpha=self.alpha.replace(",", "."),
            epsilon=self.epsilon.replace(",", "."),
            initial_q=self.initial_q,
            **self.rule_specific_settings,
        )
        for value in (rule.alpha, rule.epsilon):
            if isinstance(value, Schedule):
                value(1)  # raises for a schedule that spans the budget, since the lab has none
        return rule


class SessionConfig(LabModel):
    """The configuration that a shared link restores. Its field names are part of saved links."""

    world: GridConfig
    learners: list[LearnerConfig] = Field(min_length=1, max_length=MAX_LEARNERS)
    seed: int = Field(default=0, ge=0, le=10**9)

    def is_compatible_with(self, previous: SessionConfig) -> bool:
        """Return whether learners trained under `previous` can continue under this one."""

        get_fixed_settings = attrgetter("rule", "initial_q", "n")
        old, new = (list(map(get_fixed_settings, config.learners)) for config in (previous, self))
        return self.seed == previous.seed and old == new
