"""The web page and the interactive API docs, all from local files."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from agelens.api.openapi import for_swagger

_WEB = Path(__file__).parent / "web"
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"}


def add_pages(app: FastAPI) -> None:
    """Addresses are relative, so that the pages also work under a proxy's path prefix."""
    app.mount("/static", StaticFiles(directory=_WEB))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_WEB / "index.html", headers=_POLICY)

    @app.get("/docs.json", include_in_schema=False)
    async def document() -> JSONResponse:
        return JSONResponse(for_swagger(app.openapi()))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="docs.json",
            title="agelens API",
            swagger_js_url="swagger/swagger-ui-bundle.js",
            swagger_css_url="swagger/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )
