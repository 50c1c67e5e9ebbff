"""Frames that are images in a folder, the pages of a TIFF file, or an array."""

import re
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from strode.data import Ints, Picture
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.reader import reading
from strode.io.video import IMAGE_ENDINGS
from strode.io.video.source import Crop, Levels, Source

MOST_COLOURS = 4
RANGE_FRAMES = 64


class _Images(Source):
    """Frames that can be read in any order, and whose number is known."""

    def __init__(self, name: str, crop: Crop | None, count: int) -> None:
        super().__init__(name, crop)
        check_size(frames=count)
        self._count = count
        self._levels = Levels(self._read(np.unique(np.linspace(0, count - 1, RANGE_FRAMES).astype(int)).tolist()))

    @abstractmethod
    def _read(self, rows: Sequence[int]) -> Iterator[NDArray[Any]]: ...

    def pictures(self, rows: Ints | None, colour: bool) -> Iterator[Picture]:
        wanted = range(self._count) if rows is None else rows.tolist()
        return map(self._levels.as_bytes, self._read(wanted), map(self.label, wanted))


class ImageFolder(_Images):
    def __init__(self, folder: Path, crop: Crop | None) -> None:
        with reading(folder):
            entries = sorted(path for path in folder.resolve().iterdir() if path.name[0] != ".")
        self.paths = _in_order([path for path in entries if path.suffix.lower() in IMAGE_ENDINGS])
        if not self.paths:
            raise StrodeError(f"{folder} holds no images; their names should end in {', '.join(IMAGE_ENDINGS)}")
        super().__init__(str(folder), crop, len(self.paths))
        if others := [path.name for path in entries if path.suffix.lower() not in IMAGE_ENDINGS]:
            self.notes.append(f"left out {listed(others)}: not images")
        self.columns = {"file": [path.name for path in self.paths]}

    def label(self, row: int) -> str:
        return self.paths[row].name

    def _read(self, rows: Sequence[int]) -> Iterator[NDArray[Any]]:
        for path in (self.paths[row] for row in rows):
            with _opened(path, f"{path.name} in {self.name}") as image:
                pages, pixels = getattr(image, "n_frames", 1) if image.format != "MPO" else 1, _pixels(image)
            if pages > 1:
                raise StrodeError(f"{path.name} holds {pages} frames; give that file as the input, not its folder")
            yield pixels


def _in_order(paths: list[Path]) -> list[Path]:
    """frame2 comes before frame10, and 0.12 before 0.2."""
    kinds = {(*re.findall("^([^0-9]*)[0-9]", path.stem.casefold()), path.suffix.lower()): path for path in paths}
    if len(kinds) > 1:
        one, other, *_ = (path.name for path in kinds.values())
        raise StrodeError(f"images are named in different ways, as {one} and {other} are; keep one series to a folder")
    # A count after a point soon ends in 0, and a fraction of varying length never does.
    is_count = any(path.stem.count(".") > 1 or re.search(r"\.[0-9]+0(?![0-9])", path.stem) for path in paths)
    number = re.compile("([0-9]+)" if is_count else r"([0-9]+(?:\.[0-9]+)?)")

    def parts(path: Path) -> list[str | Decimal]:
        return [Decimal(part) if place % 2 else part for place, part in enumerate(number.split(path.stem.casefold()))]

    return sorted(paths, key=parts)


class ImageStack(_Images):
    def __init__(self, path: Path, crop: Crop | None) -> None:
        self.paths = [path.resolve()]
        # Pillow only warns of a page that is cut off, and takes it for the end.
        with _opened(path, str(path)) as image, warnings.catch_warnings():
            warnings.filterwarnings("error", "Corrupt EXIF|Truncated File")
            count = getattr(image, "n_frames", 1)
        super().__init__(str(path), crop, count)

    def _read(self, rows: Sequence[int]) -> Iterator[NDArray[Any]]:
        with _opened(self.paths[0], self.name) as image:
            for row in rows:
                image.seek(row)
                yield _pixels(image)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (FileNotFoundError, PermissionError) as error:
        raise StrodeError(f"cannot read {name}: {error.strerror}") from error
    except (OSError, SyntaxError, TypeError, ValueError, UserWarning, Image.DecompressionBombError) as error:
        raise StrodeError(f"{name} is truncated, or is not an image: {error}") from error


def _pixels(image: Image.Image) -> NDArray[Any]:
    image = ImageOps.exif_transpose(image)
    return np.asarray(image if image.mode[0] in "IF" or image.mode == "L" else image.convert("RGB"))


class ImageArray(_Images):
    def __init__(self, array: NDArray[Any], crop: Crop | None) -> None:
        """`array` is (sequence, time, y, x, colour), and may be mapped from a file."""
        if array.dtype.kind not in "biuf" or array.size == 0:
            raise StrodeError(f"an array of frames must hold real numbers; got {array.size:,} of {array.dtype}")
        if array.shape[4] > MOST_COLOURS:
            raise StrodeError(f"the colour axis has {array.shape[4]} entries, and the limit is 4; check --axes")
        self._array = array
        super().__init__("the array", crop, array.shape[0] * array.shape[1])

    def _read(self, rows: Sequence[int]) -> Iterator[NDArray[Any]]:
        return (np.asarray(self._array[divmod(row, self._array.shape[1])]) for row in rows)
