"""Writing a figure to a file."""

from pathlib import Path

from matplotlib.figure import Figure

from strode.errors import StrodeError
from strode.io.atomic import whole_file


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise StrodeError(f"cannot draw {path}; end its name in .png, .svg or .pdf")


def save_picture(figure: Figure, path: Path) -> None:
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=130)
