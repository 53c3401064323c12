"""The route table."""

from collections.abc import Sequence

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from shoal.errors import ShoalError
from shoal.serve import (
    account,
    apps,
    blobs,
    attestation,
    calls,
    connections,
    deploys,
    events,
    metrics,
    ops,
    organizations,
    parked,
    presence,
    routes,
    sealed,
)
from shoal.serve.routing import error_response

ROUTERS = [
    calls.router,
    events.router,
    presence.router,
    apps.router,
    apps.lenient,
    apps.owners,
    blobs.router,
    routes.router,
    parked.owners,
    parked.operators,
    connections.accounts,
    connections.operators,
    deploys.router,
    account.router,
    organizations.router,
    ops.router,
    metrics.router,
    attestation.router,
    sealed.router,
]


def build(cors_origins: Sequence[str] = ()) -> FastAPI:
    api = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_route},
        # Ray sets up OpenTelemetry, to which FastAPI would report every request and exception.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @api.get("/healthz")
    async def healthz() -> dict[str, bool]:
        return {"ok": True}

    for router in ROUTERS:
        api.router.routes += router.routes
    if cors_origins:
        # A key travels in a header, so a browser has no reason to send its cookies.
        api.add_middleware(
            CORSMiddleware,
            allow_origins=cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    return api


async def _no_route(request: Request, error: HTTPException) -> Response:
    code = "METHOD_NOT_ALLOWED" if error.status_code == 405 else "NOT_FOUND"
    response = error_response(ShoalError(code, f"there is no {request.method} {request.url.path}"))
    response.headers.update(error.headers or {})
    return response
