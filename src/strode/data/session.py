"""The streams of one file."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from strode.data.stream import Stream
from strode.data.table import listed
from strode.errors import StrodeError

MOST_LISTED = 100


class Session(Mapping[str, Stream]):
    """From names to streams. Each is opened when it is first asked for, so one that fails spoils no other.

    In a format that has only one stream, its name is "". `source` is the file's path, or "the data".
    """

    def __init__(self, openers: Mapping[str, Callable[[], Stream]], source: str = "the data") -> None:
        self._openers = {name: cache(opener) for name, opener in openers.items()}
        self.source = source

    def __getitem__(self, name: str) -> Stream:
        return self._openers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)

    def __repr__(self) -> str:
        return f"<Session of {self.source}: {listed([*self], MOST_LISTED)}>"

    def only(self) -> Stream:
        """The one stream. If there are several, the error names them."""
        if len(self) > 1:
            raise StrodeError(f"{self.source} has the streams {listed([*self], MOST_LISTED)}; choose one with --stream")
        return self[next(iter(self))]
