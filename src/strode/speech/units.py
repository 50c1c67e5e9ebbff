"""What the network emits: common words whole, and other words letter by letter."""

from collections import Counter
from collections.abc import Iterable, Sequence

BLANK = 0
MOST_WORDS = 500


class Units:
    """A unit that completes a word ends in a space, so that a word can be given without waiting for the next."""

    def __init__(self, spellings: Sequence[str]) -> None:
        self.spellings = list(spellings)
        self._index = {spelling.lower(): index for index, spelling in enumerate(spellings)}

    @classmethod
    def of(cls, words: Iterable[str], most_words: int = MOST_WORDS) -> "Units":
        """Letter case makes no new word: each keeps its commonest spelling."""
        written = Counter(words)
        counts = Counter[str]()
        usual = dict[str, str]()
        for word, count in written.most_common():
            counts[usual.setdefault(word.lower(), word)] += count
        ranked = [word for word, _ in counts.most_common()]
        units: dict[str, str] = {}
        for unit in [f"{word} " for word in ranked[:most_words]] + [u for w in ranked[most_words:] for u in _spelt(w)]:
            units.setdefault(unit.lower(), unit)
        return cls(["", *sorted(units.values())])

    def __len__(self) -> int:
        return len(self.spellings)

    def encode(self, words: Iterable[str]) -> list[int]:
        units = [[f"{word} "] if f"{word} ".lower() in self._index else _spelt(word) for word in words]
        return [self._index[unit.lower()] for spelling in units for unit in spelling]


def _spelt(word: str) -> list[str]:
    return [*word[:-1], f"{word[-1]} "]


class Decoder:
    """Greedy CTC decoding, a step at a time. It never takes a word back."""

    def __init__(self, units: Units) -> None:
        self._spellings = units.spellings
        self._previous = BLANK
        self._letters = ""

    def step(self, unit: int) -> str | None:
        """The word that this step's likeliest unit completes."""
        if unit != self._previous:
            self._letters += self._spellings[unit]
        self._previous = unit
        return self.flush() if self._letters.endswith(" ") else None

    def flush(self) -> str | None:
        word = self._letters.strip()
        self._letters = ""
        return word or None

    def words(self, units: Iterable[int]) -> list[str]:
        return [word for word in [*map(self.step, units), self.flush()] if word]
