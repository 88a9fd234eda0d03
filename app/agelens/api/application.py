"""Assembles the FastAPI application."""

from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST

from agelens import __version__
from agelens.api.capacity import Capacity
from agelens.api.keys import RequireKey
from agelens.api.memory import BodyMemory
from agelens.api.metrics import Metrics
from agelens.api.observe import Observe
from agelens.api.openapi import OPTIONAL_KEY, completed
from agelens.api.pages import add_pages
from agelens.api.problems import answer_errors_as_problems, documented
from agelens.api.routes import add_routes
from agelens.api.schemas import Health
from agelens.api.service import Service
from agelens.api.settings import Settings
from agelens.api.uploads import ENVELOPE
from agelens.pipeline import Estimator


def application(settings: Settings, threads: int = 1, workers: int = 1, shared: Path | None = None) -> FastAPI:
    """The model is loaded and warm when this returns. `shared` is a folder that all workers see."""
    estimator = Estimator(settings.model, settings.limits())
    estimator.warm_up()
    capacity = Capacity(settings, threads, shared, workers * threads)
    bodies = BodyMemory(max(settings.max_batch_bytes, 2 * settings.max_image_bytes) + ENVELOPE)
    service = Service(settings, estimator, capacity, bodies, Metrics(shared if workers > 1 else None))

    app = FastAPI(
        title="agelens",
        version=__version__,
        description="The age and apparent gender of each face in a photo, with calibrated error bars.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would record queries and addresses
        generate_unique_id_function=lambda route: route.name,
    )
    guarded = APIRouter(
        tags=["agelens"], dependencies=[Depends(RequireKey(settings.api_keys))] if settings.api_keys else []
    )
    add_routes(guarded, service)
    text: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}

    @guarded.get("/metrics", response_class=Response, responses=text | documented(401), openapi_extra=OPTIONAL_KEY)
    async def get_metrics() -> Response:
        """Prometheus metrics, summed over all workers."""
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    app.include_router(guarded)

    @app.get("/healthz", tags=["agelens"])
    async def get_health() -> Health:
        """Answers while the process lives, even when it is full."""
        return Health(status="ok")

    @app.get("/readyz", tags=["agelens"])
    async def get_readiness() -> Health:
        """Answers once the model is loaded and warm; a worker accepts no connection before that."""
        return Health(status="ok")

    add_pages(app)
    answer_errors_as_problems(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-API-Key", "X-Request-ID"],
            expose_headers=["Retry-After", "X-Request-ID", "X-Synthesized"],
        )
    app.add_middleware(Observe, metrics=service.metrics)
    derived = app.openapi
    app.openapi = cache(lambda: completed(derived()))  # type: ignore[method-assign]
    return app
