"""Every setting. Each is a VERMIS_* variable, and the commonest are options of `vermis serve` too."""

from dataclasses import fields
from functools import cached_property
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from algorithms.numerics.limits import Limits
from service.formats.reading import BodyLimits
from service.machine import usable_memory


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="VERMIS_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = user_data_path("vermis")
    store: SecretStr | None = None
    in_memory: bool = False

    token: SecretStr | None = None
    read_token: SecretStr | None = None
    allowed_hosts: str = ""
    """Names, with commas between, by which a service on loopback may also be called: a local proxy's."""

    max_body: PositiveInt = 8 << 30
    max_request: PositiveInt = 16 << 20
    """A body that holds no rows, such as a spec; and a WebSocket message."""
    max_line: PositiveInt = BodyLimits.max_line
    max_json: PositiveInt = Field(default_factory=lambda: min(BodyLimits.max_json, usable_memory() // 16))
    """Parsed, JSON takes many times its size."""
    max_decompressed: PositiveInt = BodyLimits.max_decompressed
    max_cells: PositiveInt = BodyLimits.max_cells
    max_features: PositiveInt = Limits.max_features
    max_classes: PositiveInt = Limits.max_classes
    max_memory: PositiveInt = Field(default_factory=lambda: usable_memory() // 2)
    """The budget that all work shares."""
    max_models: PositiveInt = 1_000_000
    max_streams: PositiveInt = 10_000
    max_checkpoints: PositiveInt = 100
    max_challengers: PositiveInt = 8
    max_pending: PositiveInt = 1_000_000
    max_pending_age: PositiveFloat = 30 * 86_400.0
    max_during_fit: PositiveInt = 256 << 20
    """Bytes of the rows that a model learns while its fit runs, which are then learned on top of that."""
    max_resident: PositiveInt = Field(default_factory=lambda: usable_memory() // 4)
    """Past this many bytes of models in memory, the idle ones leave it until they are next asked for."""

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_service_link(cls, port: object) -> object:
        """Kubernetes sets VERMIS_PORT=tcp://ADDRESS:PORT for a Service named vermis. That is not the pod's port."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @cached_property
    def limits(self) -> Limits:
        return Limits(**{field.name: getattr(self, field.name) for field in fields(Limits)})

    @cached_property
    def body_limits(self) -> BodyLimits:
        return BodyLimits(**{field.name: getattr(self, field.name) for field in fields(BodyLimits)})
