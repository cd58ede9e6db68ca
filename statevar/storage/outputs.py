"""The one way in which files are written: atomically, and never over a file of the user's."""

import os
import platform
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from statevar.errors import StatevarError
from statevar.storage.signatures import OutputKind, has_signature

_FLAGS = {OutputKind.CSV: "--csv", OutputKind.VIDEO: "--video"}


def is_writable(path: Path) -> bool:
    """Return whether permissions allow `path` to be created or replaced, even for a superuser."""
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    return directory.is_dir() and all(
        os.access(each, os.W_OK) and each.stat().st_mode & 0o222
        for each in ([directory, path] if path.exists() else [directory])
    )


def check_outputs(
    *outputs: tuple[Path | None, OutputKind], inputs: Iterable[Path | None] = ()
) -> None:
    """Raise StatevarError unless every path in `outputs` that is not None may be written.

    An existing file may be replaced only if it is empty, or if statevar wrote it as the same kind.
    No path may be one of `inputs` or another output. Stages call this before they start work.
    """
    roles = {os.path.realpath(path): "an input" for path in inputs if path}
    for path, kind in ((path, kind) for path, kind in outputs if path):
        advice = f"choose another {_FLAGS.get(kind, '--dir')}"
        if role := roles.get(real_path := os.path.realpath(path)):
            raise StatevarError(f"Cannot write {path}: it is also {role}, so {advice}.")
        roles[real_path] = f"the {kind}"
        is_replaceable = path.is_file() and (not path.stat().st_size or has_signature(path, kind))
        if path.exists(follow_symlinks=False) and not is_replaceable:
            raise StatevarError(
                f"{path} exists and is not a {kind} that statevar wrote. Move or remove it, or "
                f"{advice}."
            )
        if not is_writable(path):
            raise StatevarError(f"Cannot write {path}: it or its directory is not writable.")


@contextmanager
def write_atomically(path: Path, kind: OutputKind) -> Iterator[Path]:
    """Check `path`, and yield a temporary path that replaces it only if the block succeeds.

    Missing parent directories are created, and removed again if they stay empty. Temporary files
    that killed processes of this host left in the directory are deleted.
    """
    check_outputs((path, kind))
    prefix = f".{zlib.crc32(platform.node().encode()):08x}"
    name = f"{prefix}-{os.getpid()}-{uuid.uuid4().hex[:8]}{path.suffix}.partial"
    temporary_path = path.with_name(name)
    new_directories = [p for p in path.parents if not p.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for orphan in path.parent.glob(f"{prefix}-*-*.partial"):
            with suppress(OSError, ValueError, OverflowError):
                if not psutil.pid_exists(int(orphan.name.split("-")[1])):
                    orphan.unlink()
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
            for directory in new_directories:
                with suppress(OSError):
                    directory.rmdir()
    except OSError as error:
        raise StatevarError(f"Cannot write {path}: {error.strerror or error}") from error
