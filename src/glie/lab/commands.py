"""The commands that a page can send: each is a request model with an `execute` method."""

import threading
from typing import Annotated

from pydantic import Field
from pydantic.alias_generators import to_snake

from glie.lab.config import LabModel, SessionConfig
from glie.lab.export import export_session
from glie.lab.frames import build_frame
from glie.lab.planning import build_planning_frame
from glie.lab.seed_histogram import SeedHistogram
from glie.lab.session import Session
from glie.lab.update_explanation import JsonDict
from glie.utils.errors import GlieError

MAX_ADVANCE_SECONDS = 1.0
HISTOGRAM_SLICE_SECONDS = 0.2

OptionalCount = Annotated[int | None, Field(ge=1, le=10**9)]


class TabState:
    """The server's state for one open page. `lock` serializes its commands."""

    def __init__(self, config: SessionConfig) -> None:
        self.session = Session(config)
        self.seed_histogram: SeedHistogram | None = None
        self.lock = threading.Lock()


class Command(LabModel):
    def execute(self, tab: TabState) -> JsonDict:
        raise NotImplementedError


class Reset(Command):
    """Discard all learning, and start again with `setup`."""

    setup: SessionConfig

    def execute(self, tab: TabState) -> JsonDict:
        tab.session.reset(self.setup)
        return build_frame(tab.session, include_world=True)


class Configure(Command):
    """Apply `setup`, keeping what has been learned where possible."""

    setup: SessionConfig

    def execute(self, tab: TabState) -> JsonDict:
        tab.session.update_config(self.setup)
        return build_frame(tab.session, include_world=True)


class Advance(Command):
    """Train for `steps` or `episodes` more, or `until` an episode, for at most `seconds`."""

    steps: OptionalCount = None
    episodes: OptionalCount = None
    until: OptionalCount = None
    seconds: float = Field(default=MAX_ADVANCE_SECONDS, ge=0, le=MAX_ADVANCE_SECONDS)

    def execute(self, tab: TabState) -> JsonDict:
        if [self.steps, self.episodes, self.until].count(None) != 2:
            raise GlieError("exactly one of steps, episodes and until is required.")
        tab.session.advance(**self.model_dump())
        return build_frame(tab.session, include_world=False)


class StepBack(Command):
    """Undo one step or one configuration change."""

    def execute(self, tab: TabState) -> JsonDict:
        tab.session.step_back()
        return build_frame(tab.session, include_world=True)


class Seek(Command):
    """Restore a checkpoint of the timeline."""

    checkpoint_index: int

    def execute(self, tab: TabState) -> JsonDict:
        tab.session.seek(self.checkpoint_index)
        return build_frame(tab.session, include_world=True)


class Histogram(Command):
    """Train the histogram's seeds for one time slice. The page repeats it with `resume`."""

    resume: bool = False

    def execute(self, tab: TabState) -> JsonDict:
        if not (self.resume and tab.seed_histogram):
            tab.seed_histogram = SeedHistogram(tab.session)
        return tab.seed_histogram.run_time_slice(HISTOGRAM_SLICE_SECONDS)


class Plan(Command):
    """Return both planners after `step` steps, with the Bellman backup of `state`."""

    step: int = Field(default=0, ge=0)
    state: int = Field(default=0, ge=0)

    def execute(self, tab: TabState) -> JsonDict:
        return build_planning_frame(tab.session.panel_runs[0].world, self.step, self.state)


class Export(Command):
    """Return the world file and the command lines that reproduce the session."""

    def execute(self, tab: TabState) -> JsonDict:
        return export_session(tab.session)


COMMAND_BY_NAME: dict[str, type[Command]] = {
    to_snake(command.__name__): command for command in Command.__subclasses__()
}
