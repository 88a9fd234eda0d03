"""The service's settings. Each is also an AGELENS_* environment variable."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from agelens.api.environment import PREFIX, check_environment, is_service_address
from agelens.limits import Limits

_PORT = 8000


def _commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _keys(value: Any) -> Any:
    if isinstance(value, str) and not _commas(value):
        raise ValueError("it holds no key, so the service would be open")
    return _commas(value)


def _port(value: Any) -> Any:
    """Kubernetes sets AGELENS_PORT to the address of a Service named agelens."""
    return _PORT if is_service_address(value) else value


class ServiceLimits(Limits):
    max_batch_files: int = Field(default=64, ge=1)
    max_batch_bytes: int = Field(default=256 * 2**20, ge=1)


class Settings(BaseSettings, ServiceLimits):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_port)] = Field(default=_PORT, ge=0, le=65535)
    workers: int | None = Field(default=None, ge=1)
    model: Path | None = None
    api_keys: Annotated[list[Annotated[SecretStr, Field(min_length=1)]], NoDecode, BeforeValidator(_keys)] = []
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_commas)] = []
    max_photo_memory: int = Field(default=800 * 2**20, ge=1)
    max_wait: float = Field(default=5, gt=0)
    max_queue: int | None = Field(default=None, ge=1)
    idle_timeout: float = Field(default=10, gt=0)
    keep_alive_timeout: int = Field(default=75, ge=1)
    upload_timeout: float = Field(default=120, gt=0)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    def limits(self) -> ServiceLimits:
        return ServiceLimits(**self.model_dump(include=set(ServiceLimits.model_fields)))

    def check_environment(self) -> None:
        check_environment(Settings.model_fields, bool(self.api_keys))
