"""Outputs appear whole or not at all, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from strode.errors import StrodeError
from strode.io.companions import protected_with


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path] = ()) -> None:
    """Refuse now what would fail, or do harm, after minutes of work."""
    check_distinct(outputs, inputs)
    for output in outputs:
        if output.exists() and not output.is_file():
            raise StrodeError(f"{output} is a folder or a device; give the name of a file")
        if not output.parent.is_dir():
            raise StrodeError(f"cannot write {output}: there is no folder {output.parent}")
        if not os.access(output.parent, os.W_OK):
            raise StrodeError(f"cannot write {output}: the folder is read-only")


def check_distinct(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    read = {_identity(file) for path in inputs for file in protected_with(path)}
    written = set()
    for output in outputs:
        if (identity := _identity(output)) in read:
            raise StrodeError(f"{output} is an input, and inputs are never overwritten; choose another name")
        if identity in written:
            raise StrodeError(f"{output} is named for two outputs; choose another name for one")
        written.add(identity)


def _identity(path: Path) -> Hashable:
    """The same for every name of one file."""
    try:
        facts = path.stat()
    except OSError:
        return os.path.realpath(path)
    return facts.st_dev, facts.st_ino


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StrodeError(f"cannot use {path} as a folder: {error.strerror or error}") from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft beside `path`, with the same ending, that takes its place and its permissions if the block succeeds."""
    draft = path.with_name(f".draft-{secrets.token_hex(4)}-{path.name[-50:]}")
    try:
        if path.exists():
            # The file that it replaces may be private.
            draft.touch(0o600)
        yield draft
        # Some file systems report a full disk only now.
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        # There may be no earlier file, and some file systems have no permissions.
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise StrodeError(f"cannot write {path}: {error.strerror or error}") from error
    except StrodeError as error:
        # A writer that was given the draft knows no other name.
        error.args = (str(error).replace(draft.name, path.name),)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
