"""What all figures have in common, and writing one to a file."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.atomic import whole_file

TRUTH, EVEN, OURS, LOSS = "#9aa0a6", "#d1731f", "#1f63b5", "#c62839"
WIDTH = 11
MOST_POINTS = 3000


def unframed(figure: Figure) -> Figure:
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def titled(panel: Axes, title: str, columns: int = 3) -> None:
    panel.set_title(title, loc="left")
    if panel.get_legend_handles_labels()[0]:
        panel.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, borderpad=0, fontsize="small"
        )


def envelope(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Row numbers from 1 with the least and the most of each stretch, so that no spike vanishes from a long plot."""
    starts = np.arange(0, len(low), 1 + len(low) // MOST_POINTS)
    return (starts + 1).astype(float), np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise StrodeError(f"cannot draw {path}; end its name in .png, .svg or .pdf")


def save_picture(figure: Figure, path: Path) -> None:
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=130)
