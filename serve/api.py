"""The route table."""

import re
from collections.abc import Awaitable, Sequence

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from shoal.errors import ShoalError
from shoal.serve import (
    account,
    apps,
    attestation,
    backups,
    bearers,
    blobs,
    browsers,
    calls,
    connections,
    console,
    deploys,
    events,
    links,
    membership,
    metrics,
    ops,
    organizations,
    parked,
    presence,
    restores,
    routes,
    sealed,
    secrets,
    state,
    typed,
    upgrades,
    users,
    watch,
)
from shoal.serve.about import about
from shoal.serve.routing import GuardedRoute, error_response

ROUTERS = [
    calls.router,
    typed.router,
    typed.keyless,
    events.router,
    watch.router,
    browsers.router,
    presence.router,
    apps.router,
    apps.lenient,
    apps.owners,
    blobs.router,
    routes.router,
    users.router,
    users.owners,
    secrets.owners,
    state.owners,
    parked.owners,
    parked.operators,
    connections.accounts,
    connections.operators,
    deploys.router,
    backups.router,
    restores.router,
    upgrades.router,
    account.router,
    organizations.router,
    ops.router,
    membership.router,
    metrics.router,
    attestation.router,
    sealed.router,
    console.router,
    links.accounts,
    links.operators,
    links.router,
]


class _Api(FastAPI):
    cors_origins: Sequence[str] = ()

    def build_middleware_stack(self) -> ASGIApp:
        stack = _with_shortcut(self.routes, super().build_middleware_stack())
        if self.cors_origins:
            # A key travels in a header, so a browser has no reason to send its cookies.
            stack = CORSMiddleware(stack, self.cors_origins, ["*"], ["*"], expose_headers=["*"])
        return bearers.with_preflights(stack)


def _with_shortcut(routes: Sequence[BaseRoute], stack: ASGIApp) -> ASGIApp:
    """Find an app's fixed routes by a lookup. They need no middleware to handle their errors."""
    fixed = {
        (verb, route.path.removeprefix("/apps/{app}/")): route.app
        for route in routes
        if isinstance(route, GuardedRoute) and re.fullmatch(r"/apps/{app}/\w+", route.path)
        for verb in route.methods or ()
    }

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        match scope["path"].split("/"):
            case ["", "apps", app, last] if app and (found := fixed.get((scope["method"], last))):
                scope["path_params"] = {"app": app}
                return found(scope, receive, send)
        return stack(scope, receive, send)

    return dispatch


def build(cors_origins: Sequence[str] = ()) -> FastAPI:
    api = _Api(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_route},
        # Ray sets up OpenTelemetry, to which FastAPI would report every request and exception.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @api.get("/healthz")
    @about("Answers while the gateway runs", {"ok": bool})
    async def healthz() -> dict[str, bool]:
        return {"ok": True}

    for router in ROUTERS:
        api.router.routes += router.routes
    api.cors_origins = cors_origins
    return api


async def _no_route(request: Request, error: HTTPException) -> Response:
    code = "METHOD_NOT_ALLOWED" if error.status_code == 405 else "NOT_FOUND"
    response = error_response(ShoalError(code, f"there is no {request.method} {request.url.path}"))
    response.headers.update(error.headers or {})
    return response
