"""The provenance that every artifact records."""

import json
import platform
import time
import uuid
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any, Self

from statevar import __version__


@cache
def _get_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy")}
    return {"statevar": __version__, "Python": platform.python_version()} | libraries


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """The fields of every HDF5 file in a run directory. `docs/files.md` documents the files."""

    settings: dict[str, Any]  # the user's options
    seed: int
    dependencies: dict[str, str]  # the name of each file that was read, and its id at that time
    config: dict[str, Any] = field(default_factory=dict)  # tuning values, by configuration class
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: float = field(default_factory=time.time)
    versions: dict[str, str] = field(default_factory=_get_versions)

    def renew_identity(self) -> Self:
        """Return a copy with a new id and creation time, and this process's versions."""
        return replace(self, id=uuid.uuid4().hex, created=time.time(), versions=_get_versions())


def describe_configs(*configs: Any) -> dict[str, Any]:
    """Return the values of configuration dataclasses, as they read back from `Artifact.config`."""
    return json.loads(json.dumps({type(config).__name__: asdict(config) for config in configs}))
