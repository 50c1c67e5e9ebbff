"""What all figures have in common, and writing one to a file."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.errors import StrodeError
from strode.io.atomic import whole_file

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


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise StrodeError(f"cannot draw {path}; end its name in .png, .svg or .pdf")


def save_picture(figure: Figure, path: Path) -> None:
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=130)
