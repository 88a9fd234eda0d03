"""The HTTP service. `agelens serve` runs it; `create_app` gives it to a program of your own."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["create_app"]


def create_app(**settings: Any) -> FastAPI:
    """An ASGI app with its model loaded and warm, as in `app.mount("/age", create_app())`.

    Each keyword is a setting, such as `model="large"`, and overrides that setting's AGELENS_* variable.
    """
    # Imported here, because the server's parent process imports this package and needs none of it.
    from agelens.api.application import application
    from agelens.api.settings import Settings
    from agelens.process import available_cores

    checked = Settings(**settings)
    checked.check_environment()
    return application(checked, available_cores())
