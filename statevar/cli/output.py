"""Prints a result, as JSON for scripts or as text for people."""

import json
import os
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from statevar import DEFAULT_DIRECTORY
from statevar.progress import enable_debug_logging, escape_control_characters, log_message
from statevar.torchrun import is_main_process

if TYPE_CHECKING:
    from statevar.storage.run_directory import RunDirectory

Text = list[str | Table]
Output = tuple[dict[str, Any], Text]  # one result as a JSON object, and as text
_LABELS = {"csv": "State variables", "report": "Report", "preview": "Check the crop"}


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The options of every command."""

    directory: Path = Path(DEFAULT_DIRECTORY)
    as_json: bool = False
    verbose: bool = False

    def __post_init__(self) -> None:
        if self.verbose:
            enable_debug_logging()

    @property
    def run_directory(self) -> RunDirectory:
        """The run directory. Its module imports h5py, which `--help` does not need."""
        from statevar.storage.run_directory import RunDirectory

        return RunDirectory(self.directory)

    def print_result(self, output: Output, **written_paths: Path | None) -> None:
        """Print `output`, followed by each path that was written, under its JSON key."""
        if not is_main_process():
            return
        (values, text), paths = output, {k: str(path) for k, path in written_paths.items() if path}
        if self.as_json:
            print(json.dumps(values | paths, indent=2))
            return
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        console = Console(markup=False, highlight=False, emoji=False)
        for item in [*text, *(f"{_LABELS.get(k, k.title())}: {path}" for k, path in paths.items())]:
            is_text = isinstance(item, str)
            console.print(
                escape_control_characters(str(item)) if is_text else item, soft_wrap=is_text
            )

    def print_next_command(self, command: str) -> None:
        """Print `command` as the user must type it, with `--dir` if that is not the default."""
        is_default = self.directory == Path(os.environ.get("STATEVAR_DIR") or DEFAULT_DIRECTORY)
        flag = "" if is_default else f" --dir {shlex.quote(str(self.directory))}"
        log_message(f"Next: statevar {command}{flag}")


def build_table(header: list[str], rows: Iterable[Iterable[object]]) -> Table:
    """Return a terminal table whose cells are the escaped `str` of each value."""
    table = Table(*map(escape_control_characters, header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(escape_control_characters(str(cell)) for cell in row))
    return table
