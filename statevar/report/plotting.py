"""The Matplotlib style that all figures share, and their export to SVG and PDF."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullLocator

COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"]  # the Okabe-Ito palette
_WIDTH_INCHES = 4.2  # one journal column, and still legible on a phone
_RC_PARAMS: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.unicode_minus": False,
    "font.size": 9,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0.1,
    "legend.columnspacing": 1,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # journals reject the default, Type 3
    "savefig.dpi": 160,  # for rasterized scatter plots
    "svg.fonttype": "none",
    "svg.hashsalt": "statevar",
    "text.parse_math": False,
}


@dataclass(frozen=True, kw_only=True)
class ExportedFigure:
    """One figure in both file formats."""

    svg: bytes
    pdf: bytes
    axes_extent: list[float]  # left and right edge of the first axes, as fractions of the width


def export_figure[**P](plot: Callable[P, Figure]) -> Callable[P, ExportedFigure]:
    """Decorate `plot` to run in the report's style, ignoring the user's, and export its figure."""

    @wraps(plot)
    def plot_and_export(*args: P.args, **kwargs: P.kwargs) -> ExportedFigure:
        with matplotlib.style.context(_RC_PARAMS, after_reset=True):
            figure = plot(*args, **kwargs)
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            figure.set_layout_engine("none")
            figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        axes_extent = figure.axes[0].get_position().intervalx.tolist()
        return ExportedFigure(svg=svg.getvalue(), pdf=pdf.getvalue(), axes_extent=axes_extent)

    return plot_and_export


def create_figure(row_count: int = 1, min_height: float = 2.7) -> tuple[Figure, list[Axes]]:
    """Return a figure at least `min_height` inches high, and its stacked axes, which share x."""
    height = max(min_height, 0.5 + 0.95 * row_count)
    figure = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
    return figure, list(figure.subplots(row_count, sharex=True, squeeze=False)[:, 0])


def add_legend(axes: Axes) -> None:
    """Add a horizontal legend above `axes`."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5)


def format_log_ticks(axis: Axis) -> None:
    """Label the logarithmic `axis` with plain numbers, and remove its minor ticks."""
    axis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
