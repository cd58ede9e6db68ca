"""The run directory: its artifacts, their dependencies, and which are missing or stale."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from statevar.errors import StatevarError
from statevar.storage import filenames
from statevar.storage.filenames import DATA_FILE, DIMENSION_FILE, OUTER_FILE, format_inner_filename
from statevar.storage.hdf5 import load_artifact, save_artifact
from statevar.storage.header import Artifact
from statevar.storage.signatures import OutputKind
from statevar.variants import Variant

_KINDS = {".h5": OutputKind.ARTIFACT, ".html": OutputKind.PAGE, ".png": OutputKind.PREVIEW}


@dataclass(frozen=True)
class RunDirectory:
    """A run directory, which need not exist. Its methods take the `filename` of an artifact."""

    path: Path

    def read_header(self, filename: str) -> Artifact | None:
        """Return the artifact's provenance, or None if the file is missing or empty."""
        path = self.path / filename
        return load_artifact(path, Artifact) if path.is_file() and path.stat().st_size else None

    def get_dependencies(self, filename: str) -> list[str]:
        """Return the artifacts that `filename` is computed from.

        Only known stages are followed, whatever else an untrusted file lists.
        """
        match filenames.parse_filename(filename):
            case "outer", _:
                return [DATA_FILE]
            case "analysis", model:
                return [format_inner_filename(model), DATA_FILE]
            case "report", _:
                estimates = [] if self.list_stale_artifacts(DIMENSION_FILE) else [DIMENSION_FILE]
                analyses = map(filenames.format_analysis_filename, self.list_current_models())
                return [OUTER_FILE, *estimates, *analyses]
            case "inner", _ if header := self.read_header(filename):
                return [OUTER_FILE] + [DIMENSION_FILE] * (DIMENSION_FILE in header.dependencies)
        return [OUTER_FILE]

    def list_stale_artifacts(self, filename: str) -> list[str]:
        """Return the artifacts to compute, in order, for `filename` to exist and be current."""
        header = self.read_header(filename)
        if filename == DATA_FILE:
            return [] if header else [DATA_FILE]
        dependencies = self.get_dependencies(filename)
        stale = [name for each in dependencies for name in self.list_stale_artifacts(each)]
        if stale or header is None or header.dependencies != self._read_ids(dependencies):
            stale.append(filename)
        return list(dict.fromkeys(stale))

    def _read_ids(self, names: list[str]) -> dict[str, str]:
        return {name: load_artifact(self.path / name, Artifact).id for name in names}

    def is_current(self, filename: str, settings: dict[str, Any], seed: int) -> bool:
        """Return whether the artifact is not stale, and was computed with `settings` and `seed`."""
        header = None if self.list_stale_artifacts(filename) else self.read_header(filename)
        return header is not None and (header.settings, header.seed) == (settings, seed)

    def require_current(self, filename: str) -> None:
        """Raise StatevarError, with the commands to run, if the artifact is missing or stale."""
        if stale := self.list_stale_artifacts(filename):
            first = self.path / stale[0]
            state = "is stale: an earlier stage was redone" if first.exists() else "is missing"
            commands = ", then ".join(f"`statevar {filenames.get_command(f)}`" for f in stale)
            raise StatevarError(f"{first} {state}. Run {commands}.")

    def check_dependency(self, filename: str, artifact: Artifact, dependent: Artifact) -> None:
        """Raise StatevarError unless `dependent` was computed from this very `artifact`."""
        if dependent.dependencies.get(filename) != artifact.id:
            path = self.path / filename
            raise StatevarError(f"Another command has just replaced {path}. Try again.")

    def read[A: Artifact](
        self, filename: str, artifact_type: type[A], *, dependent: Artifact | None = None
    ) -> A:
        """Read a current artifact. Any `dependent` must have been computed from it."""
        self.require_current(filename)
        artifact = load_artifact(self.path / filename, artifact_type)
        if dependent:
            self.check_dependency(filename, artifact, dependent)
        return artifact

    def read_if_current[A: Artifact](self, filename: str, artifact_type: type[A]) -> A | None:
        """Read an artifact, or return None if it is missing or stale."""
        is_stale = self.list_stale_artifacts(filename)
        return None if is_stale else load_artifact(self.path / filename, artifact_type)

    def list_outputs(self, *names: str) -> list[tuple[Path, OutputKind]]:
        """Return the path and kind of each of the run's files in `names`, for `check_outputs`."""
        return [(self.path / name, _KINDS[Path(name).suffix]) for name in names]

    def write(self, filename: str, artifact: Artifact) -> None:
        """Replace the file atomically."""
        save_artifact(self.path / filename, artifact)

    def list_models(self) -> list[str]:
        """Return the trained inner models, stale or not, from the oldest to the newest."""
        names = [path.name for path in self.path.glob(format_inner_filename("*"))]
        times = sorted(
            (header.created, name) for name in names if (header := self.read_header(name))
        )
        return [filenames.parse_filename(name)[1] for _, name in times]

    def list_current_models(self) -> list[str]:
        """Return the inner models that are not stale, from the oldest to the newest."""
        models = self.list_models()
        return [m for m in models if not self.list_stale_artifacts(format_inner_filename(m))]

    def list_checkpointed_models(self) -> list[str]:
        """Return the inner models that have a checkpoint."""
        paths = self.path.glob(filenames.format_checkpoint_filename(format_inner_filename("*")))
        return [filenames.parse_filename(path.name)[1] for path in sorted(paths)]

    def find_latest_model(self, variant: Variant | None = None, tag: str | None = None) -> str:
        """Return the newest model that matches or, if there is none, the one to train."""
        names = [filenames.format_model_name(v, tag) for v in ([variant] if variant else Variant)]
        trained = [model for model in self.list_models() if model in names or not (variant or tag)]
        return (trained or names)[-1]
