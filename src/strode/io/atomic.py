"""Outputs appear whole or not at all, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Callable, Hashable, Iterator, Sequence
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
    """A draft that takes the place and the permissions of `path` if the block succeeds."""
    with whole_files() as draft:
        yield draft(path)


@contextmanager
def whole_files(inputs: Sequence[Path] = ()) -> Iterator[Callable[[Path], Path]]:
    """Gives a draft for each path: a file of the same name, in a private folder beside it.

    If the block succeeds, the drafts take their places, with any files that a writer put beside them.
    """
    folders: dict[Path, Path] = {}

    def draft(path: Path) -> Path:
        if path not in folders:
            folders[path] = path.with_name(f".draft-{secrets.token_hex(4)}")
            folders[path].mkdir(0o700)
            if path.exists():
                # The file that it replaces may be private.
                (folders[path] / path.name).touch(0o600)
        return folders[path] / path.name

    try:
        yield draft
        moves = {file: path.with_name(file.name) for path, folder in folders.items() for file in folder.iterdir()}
        check_outputs([*moves.values()], inputs)
        for file, path in moves.items():
            # Some file systems report a full disk only now.
            with file.open("rb+") as written:
                os.fsync(written.fileno())
            # There may be no earlier file, and some file systems have no permissions.
            with suppress(OSError):
                shutil.copymode(path, file)
        # The file that names the others comes last.
        for file in sorted(moves, key=lambda file: moves[file] in folders):
            file.replace(moves[file])
    except OSError as error:
        raise StrodeError(f"cannot write {', '.join(map(str, folders))}: {error.strerror or error}") from error
    except StrodeError as error:
        # A writer that was given the draft knows no other name.
        for folder in folders.values():
            error.args = (str(error).replace(f"{folder.name}{os.sep}", ""),)
        raise
    finally:
        for folder in folders.values():
            shutil.rmtree(folder, ignore_errors=True)
