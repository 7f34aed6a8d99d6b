"""Blocks cross-site requests to the lab's server, which has no authentication."""

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK_HOST = "127.0.0.1"
MAX_BODY_BYTES = 100_000
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SameOriginMiddleware:
    """Rejects a foreign Origin, and any POST that an HTML form on another site could send."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, handler = Headers(scope=scope), self.app
        own_origin = f"http://{headers['host']}"
        media_type = headers.get("content-type", "").partition(";")[0]
        if headers.get("origin", own_origin) != own_origin:
            handler = PlainTextResponse("The lab rejects cross-origin requests.", 403)
        elif scope.get("method") == "POST" and media_type != "application/json":
            handler = PlainTextResponse("Send application/json.", 415)
        await handler(scope, receive, send)


# Checking the Host header prevents DNS rebinding.
SECURITY_MIDDLEWARE = [
    Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK_HOST, "localhost"]),
    Middleware(SameOriginMiddleware),
]
