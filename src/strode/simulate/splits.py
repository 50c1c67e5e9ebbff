"""The shape of the paper's data sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from strode.data import Floats
from strode.errors import StrodeError
from strode.support.checks import check_count

MOST_SEQUENCES = 100_000


class Split(NamedTuple):
    """`sequences` is (sequence, time, ...). `times` is (sequence, time), and is for scoring."""

    sequences: NDArray[Any]
    times: Floats


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split


def check_request(law: str, laws: Sequence[str], sizes: Sequence[int]) -> None:
    if law not in laws:
        raise StrodeError(f"the law must be {' or '.join(laws)}; got {law!r}")
    if not isinstance(sizes, Sequence) or len(sizes) != len(Splits._fields):
        raise StrodeError(f"sizes must be three counts, for training, validation and test; got {sizes!r}")
    for size in sizes:
        check_count(size, "each of sizes", 1, MOST_SEQUENCES)
