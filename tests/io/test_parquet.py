"""Arrow's types, and the index that pandas stores."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import strode

from strode import StrodeError
from strode.io.reader import ReadOptions
from strode.io.registry import read_stream
from strode.io.times import read_times

COUNTS = [1, None, 3]
TEXTS = ["2024-03-05 08:00:01", None, "2024-03-05 08:00:03"]
TIMES = {
    "date32": (pa.array(COUNTS, pa.date32()), 172_800),
    "date64": (pa.array([86_400_000, None, 259_200_000], pa.date64()), 172_800),
    "time32": (pa.array(COUNTS, pa.time32("ms")), 2e-3),
    "time64": (pa.array(COUNTS, pa.time64("ns")), 2e-9),
    "duration": (pa.array(COUNTS, pa.duration("us")), 2e-6),
    "string_view": (pa.array(TEXTS, pa.string_view()), 2),
    "dictionary": (pa.array(TEXTS).dictionary_encode(), 2),
    "decimal": (pa.array([Decimal("0.5"), None, Decimal("1.75")]), 1.25),
    "float16": (pa.array(np.array([1, np.nan, 3], np.float16)), 2),
}
OTHERS = {
    "binary_view": pa.array([b"\xff", None, b"\xfe"], pa.binary_view()),
    "null": pa.nulls(3),
    "list": pa.array([["a", "b"], None, []], pa.list_(pa.string_view())),
    "list_view": pa.array([[1, 2], None, [3]], pa.list_view(pa.int8())),
    "struct": pa.array([{"a": "b"}, None, {"a": "c"}], pa.struct({"a": pa.string_view()})),
    "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string_view(), pa.int8())),
}


def stored(table):
    pq.write_table(pa.table(table), "in.parquet")
    return read_stream(Path("in.parquet"), ReadOptions()).read()


@pytest.mark.parametrize("kind", TIMES)
def test_stamps_of_any_type(folder, kind):
    cells, seconds = TIMES[kind]
    np.testing.assert_allclose(read_times(stored({"t": cells}).t, "--stamps", None)[0].seconds, [0, np.nan, seconds])


@pytest.mark.parametrize("kind", OTHERS)
def test_types_that_hold_no_times_are_refused_as_stamps(folder, kind):
    with pytest.raises(StrodeError, match="--stamps"):
        read_times(stored({"t": OTHERS[kind]}).t, "--stamps", None)


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_columns_of_any_type_come_back(folder, ending):
    log = pd.read_csv("log.csv")[:30]
    labels = {kind: cells for kind, (cells, _) in TIMES.items() if kind not in ("decimal", "float16")} | OTHERS
    labels = {kind: pa.chunked_array([cells] * 10) for kind, cells in labels.items()}
    stored({**log, **labels})
    assert strode("retime", "in.parquet", "-o", f"out.{ending}", "--model", "model").exit_code == 0
    assert read_stream(Path(f"out.{ending}"), ReadOptions()).cells().string_view[2] == TEXTS[2]
    if ending == "parquet":
        back = pq.read_table("out.parquet")
        for kind in labels.keys() - {"time64"}:
            assert back[kind].to_pylist() == labels[kind].to_pylist()


@pytest.mark.parametrize(
    ("index", "added"),
    [
        (pd.RangeIndex(3), {}),
        (pd.RangeIndex(3, name="sample"), {"sample": [0, 1, 2]}),
        (pd.RangeIndex(10, 40, 10), {"__index_level_0__": [10, 20, 30]}),
        (pd.Index([5, 7, 8], name="sample"), {"sample": [5, 7, 8]}),
    ],
)
def test_a_stored_index_is_a_column(folder, index, added):
    assert stored(pd.DataFrame({"x": [4, 2, 6]}, index)).to_dict("list") == {"x": [4, 2, 6], **added}


def test_a_range_that_no_longer_fits_the_rows_is_ignored(folder):
    table = pa.table(pd.DataFrame({"x": [4, 2, 6]}, pd.RangeIndex(3, name="sample")))
    assert list(stored(table.slice(1))) == ["x"]
