"""The lab's routes: static files, the menu, and one session per open browser tab."""

import secrets
from collections import OrderedDict
from importlib.resources import files

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from glie.lab.commands import COMMAND_BY_NAME, Command, Reset, TabState
from glie.lab.config import LAB_RULES, MAX_GRID_SIDE, MAX_LEARNERS, SessionConfig
from glie.lab.frames import build_frame
from glie.lab.lessons import get_lessons
from glie.lab.precompilation import Precompiler
from glie.lab.presets import get_presets
from glie.lab.security import MAX_BODY_BYTES, SECURITY_HEADERS, SECURITY_MIDDLEWARE
from glie.lab.update_explanation import JsonDict
from glie.utils.errors import GlieError

MAX_TABS = 16
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


class LabApplication:
    """The server's state. Pages open with `initial_config`, or else with the first lesson."""

    def __init__(self, initial_config: SessionConfig | None = None) -> None:
        self.initial_config, self.precompiler = initial_config, Precompiler()
        self.tabs: OrderedDict[str, TabState] = OrderedDict()
        # Read once, so that no request ever reaches the file system.
        self.static_files = {
            file.name: (file.read_bytes(), _MEDIA_TYPES[suffix])
            for file in (files("glie.lab") / "static").iterdir()
            if (suffix := file.name.rpartition(".")[2]) in _MEDIA_TYPES
        }
        self.app = Starlette(
            routes=[
                Route("/", self._get_static_file),
                Route("/{name}", self._get_static_file),
                Route("/api/menu", self._get_menu),
                Route("/api/precompilation", self._get_precompilation_status),
                Route("/api/tabs", self._open_tab, methods=["POST"]),
                Route("/api/tabs/{tab}/{command}", self._run_command, methods=["POST"]),
            ],
            middleware=SECURITY_MIDDLEWARE,
            exception_handlers={GlieError: _handle_glie_error},
            max_body_size=MAX_BODY_BYTES,
        )

    async def _get_static_file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self.static_files:
            raise HTTPException(404)
        content, media_type = self.static_files[name]
        return Response(content, media_type=media_type, headers=SECURITY_HEADERS)

    def _get_menu(self, request: Request) -> Response:
        initial_world = (
            {self.initial_config.world.name: self.initial_config.world}
            if self.initial_config
            else {}
        )
        return _create_json_response(
            {
                "initial_setup": self.initial_config,
                "worlds": list((get_presets() | initial_world).values()),
                "rules": {name: entry._asdict() for name, entry in LAB_RULES.items()},
                "lessons": get_lessons(),
                "limits": {"grid_side": MAX_GRID_SIDE, "learner_count": MAX_LEARNERS},
            }
        )

    async def _get_precompilation_status(self, request: Request) -> Response:
        return _create_json_response({"current_task": self.precompiler.current_task})

    async def _open_tab(self, request: Request) -> Response:
        tab = await run_in_threadpool(TabState, Reset.from_payload(await request.body()).setup)
        frame = await run_in_threadpool(build_frame, tab.session, include_world=True)
        self.tabs[tab_id := secrets.token_urlsafe(16)] = tab
        if len(self.tabs) > MAX_TABS:
            self.tabs.popitem(last=False)
        return _create_json_response(frame | {"tab": tab_id})

    async def _run_command(self, request: Request) -> Response:
        tab_id, command_class = (
            request.path_params["tab"],
            COMMAND_BY_NAME.get(request.path_params["command"]),
        )
        if command_class is None:
            raise HTTPException(404)
        if (tab := self.tabs.get(tab_id)) is None:
            return _create_json_response({"error": "this tab's session has expired."}, 410)
        self.tabs.move_to_end(tab_id)
        return await run_in_threadpool(
            _execute_command, tab, command_class.from_payload(await request.body())
        )


def _execute_command(tab: TabState, command: Command) -> Response:
    with tab.lock:
        return _create_json_response(command.execute(tab))


def _handle_glie_error(request: Request, error: Exception) -> Response:
    return _create_json_response({"error": str(error)}, 400)


def _create_json_response(data: JsonDict, status: int = 200) -> Response:
    """Return strict JSON, in which −inf is encoded as null."""
    return Response(
        to_json(data, inf_nan_mode="null"), status, SECURITY_HEADERS, "application/json"
    )
