"""The flags of all commands. A parameter's name selects its flag, so each is declared once."""

import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from statevar.options import DEFAULT_CLIP_COUNT, DEFAULT_CLIP_LENGTH


def _check_tag(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[\w.+=-]{1,100}", value):
        raise BadParameter("it becomes part of a file name: use letters, digits and . + = - _")
    return value


def _parse_box(text: str) -> tuple[int | str, ...]:
    """Parse X,Y,W,H. `PrepareOptions` validates the result."""
    return tuple(int(part) if part.strip().isdecimal() else part for part in text.split(","))


_switch, _file = partial(Option, metavar=""), partial(Option, metavar="FILE")
_footage = partial(Option, rich_help_panel="Footage")
_box = partial(_footage, metavar="X,Y,W,H", parser=_parse_box)
_simulation = partial(Option, rich_help_panel="Simulation")

_FLAGS = {
    "directory": Option("--dir", envvar="STATEVAR_DIR", help="The run directory."),
    "as_json": _switch("--json", help="Print the result as one JSON object."),
    "verbose": _switch("--verbose", help="Log each decision, with its measured values."),
    "seed": Option(min=0, max=2**63 - 1, metavar="INTEGER", help="The random seed."),
    "device": Option(help="cpu, cuda or cuda:N.", show_default="cuda where there is one"),
    "inputs": Argument(metavar="INPUT", help="Videos, arrays, or directories of these or images."),
    "runs": Argument(metavar="RUN", help="Run directories. Several are compared, in --dir."),
    "size": Option(help="The longer side of a frame, from 16 to 256 pixels."),
    "overwrite": _switch("--overwrite", help="Replace a run that was trained on other footage."),
    "fps": _footage(help="The frame rate. Overrides a video's."),
    "start": _footage(help="Seconds into each input to start."),
    "end": _footage(help="Seconds into each input to end."),
    "crop": _box(help="The region to use, in pixels from the top left.", show_default="all motion"),
    "ignore": _box(help="A region to black out, such as a clock or a bystander. May be repeated."),
    "system": _simulation(metavar="NAME", help="Simulate a system, such as double-pendulum."),
    "clips": _simulation(help="The number of clips.", show_default=str(DEFAULT_CLIP_COUNT)),
    "frames": _simulation(help="Frames in each clip.", show_default=str(DEFAULT_CLIP_LENGTH)),
    "bottleneck": Option(help="The latent: learned keypoints, or the paper's dense vector."),
    "epochs": Option(min=1, help="Passes over the training frames.", show_default="automatic"),
    "variant": Option(help="Which of the paper's models. Commands that read use the last trained."),
    "beta": Option(help="The weight of reconstruction against KL.", show_default="automatic"),
    "tag": Option(callback=_check_tag, help="A name that keeps this model apart: inner-V-TAG.h5."),
    "csv": _file(help="Where to write the state variables."),
    "metres_per_pixel": Option(help="The size of a source pixel at the motion. Gives metres."),
    "truth": _file(help="Your own measurements to score against: a table with a time column."),
    "seconds": Option(help="How far ahead; in frames if there is no frame rate."),
    "clip": Option(help="The clip to start in, from 0.", show_default="the first tested"),
    "frame": Option(help="The frame of that clip to start at, from 0."),
    "video": _file(help="Where to write the forecast beside the footage."),
}
_PARSED_TYPES = {"inputs": list[Path], "crop": str | None, "ignore": list[str]}


def attach_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Annotate each parameter of `command` with the flag of its name, for Typer.

    A parameter whose type is a dataclass is a group: each field becomes a flag, and `command`
    receives an instance.
    """
    groups, parameters = {}, []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group, inspect.signature(group).parameters
        for member in groups[name][1].values() if name in groups else [parameter]:
            value_type = _PARSED_TYPES.get(member.name, member.annotation)
            annotation = Annotated[value_type, _FLAGS[member.name]]  # type: ignore[valid-type]
            parameters.append(member.replace(annotation=annotation, kind=member.KEYWORD_ONLY))

    @wraps(command)
    def call_command(**values: Any) -> None:
        for name, (group, members) in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members})
        command(**values)

    call_command.__dict__["__signature__"] = inspect.Signature(parameters)
    call_command.__annotations__ = {each.name: each.annotation for each in parameters}
    return call_command
