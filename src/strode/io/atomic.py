"""Outputs appear whole or not at all, and never replace an input."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from strode.errors import StrodeError


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    """Refuse now what would fail, or do harm, after minutes of work."""
    for index, output in enumerate(outputs):
        if any(_same_file(output, other) for other in inputs):
            raise StrodeError(f"{output} is an input, and inputs are never overwritten; choose another name")
        if any(_same_file(output, other) for other in outputs[:index]):
            raise StrodeError(f"{output} is named for two outputs; choose another name for one")
        if output.exists() and not output.is_file():
            raise StrodeError(f"{output} is a folder or a device; give the name of a file")
        if not output.parent.is_dir():
            raise StrodeError(f"cannot write {output}: there is no folder {output.parent}")
        if not os.access(output.parent, os.W_OK):
            raise StrodeError(f"cannot write {output}: the folder is read-only")


def _same_file(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve() or (one.exists() and other.exists() and one.samefile(other))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft beside `path`, with the same ending, that takes its place if the block succeeds."""
    draft = path.with_name(f".draft-{secrets.token_hex(4)}-{path.name[-100:]}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise StrodeError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
