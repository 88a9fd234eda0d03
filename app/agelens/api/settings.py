"""The service's settings. Each is also an AGELENS_* environment variable."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from agelens.limits import Limits


def _commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


class ServiceLimits(Limits):
    max_batch_files: int = Field(default=64, ge=1)
    max_batch_bytes: int = Field(default=256 * 2**20, ge=1)


class Settings(BaseSettings, ServiceLimits):
    model_config = SettingsConfigDict(env_prefix="AGELENS_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    workers: int | None = Field(default=None, ge=1)
    model: Path | None = None
    api_keys: Annotated[list[SecretStr], NoDecode, BeforeValidator(_commas)] = []
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_commas)] = []
    max_queue: int = Field(default=16, ge=1)
    idle_timeout: float = Field(default=10, gt=0)
    upload_timeout: float = Field(default=120, gt=0)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    def limits(self) -> ServiceLimits:
        return ServiceLimits(**self.model_dump(include=set(ServiceLimits.model_fields)))
