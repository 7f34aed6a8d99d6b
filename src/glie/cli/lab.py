"""`glie lab`."""

import contextlib
from typing import Annotated

from typer import Argument, Option

from glie.cli.option_groups import Omit, WorldOptions


def run_lab(
    *,
    world: Annotated[
        str | None,
        Argument(metavar="[WORLD]", help="A grid to open: a built-in name, a map or a world file."),
    ] = None,
    world_options: Annotated[WorldOptions, Omit("columns", "bins")],
    port: Annotated[
        int | None, Option(metavar="N", help="The port; by default 8642, or any if that is taken.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Watch rules learn side by side, in your browser."""
    import threading
    import webbrowser

    from glie.lab.app import LabApplication
    from glie.lab.lessons import build_default_config
    from glie.lab.presets import to_grid_config
    from glie.lab.server import LabServer

    initial_config = None
    if world or world_options.to_dict():
        initial_config = build_default_config(
            to_grid_config(world_options.make_world(world or "gridworld"))
        )
    application = LabApplication(initial_config)
    server = LabServer(application, port)
    with contextlib.suppress(KeyboardInterrupt):
        print(f"The lab is at {server.url} (Ctrl-C stops it)", flush=True)
        application.precompiler.start()
        if browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.run()
