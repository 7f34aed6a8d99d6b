"""Defers Ctrl-C to a safe point, so that it never interrupts a partly applied step."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training between two steps. It is a subclass of `KeyboardInterrupt`.

    Attributes:
        partial: The result so far. It is consistent, so it can be graded, saved or resumed.
    """

    def __init__(self, partial: Any) -> None:
        super().__init__("the partial result is in this exception's .partial attribute")
        self.partial = partial


class _InterruptEvent(threading.Event):
    """A SIGINT handler that sets itself and restores the default handler."""

    def __call__(self, signal_number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.set()


@contextlib.contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets instead of raising. A second Ctrl-C raises.

    A nested context shares the event of the outer one.
    """
    event, handler = _InterruptEvent(), signal.getsignal(signal.SIGINT)
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not (on_main_thread and handler is signal.default_int_handler):
        yield handler if on_main_thread and isinstance(handler, _InterruptEvent) else event
        return
    signal.signal(signal.SIGINT, event)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
