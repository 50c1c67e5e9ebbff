"""The inputs of speed.py: low-passed noise, from which a known number of samples is lost.

    python benchmarks/speed_files.py log|study|packets|parquet|edf|xdf|ulog ROWS FOLDER

It prints the path and that number as JSON.
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import edfio
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy.signal import butter, sosfilt

RATE, EEG_RATE = 100, 256
START = 1.75e9
JITTER, MEAN_DELAY = 0.0002, 0.03
"""In seconds: of a sample's stamp, and of a packet's arrival."""
BLOCK_ROWS, PACKET_ROWS, XDF_CHUNK_ROWS = 1_000_000, 20, 50
STUDY_FILES, TOPICS = 100, 30
LOW_PASS = butter(5, 0.1, output="sos")
RNG = np.random.default_rng(0)


def ticks_of(rows: int, losses: int) -> np.ndarray:
    """One sample is lost at a random place in each of so many equal stretches."""
    steps = np.ones(rows, np.int64)
    steps[((np.arange(losses) + RNG.uniform(0.25, 0.75, losses)) * rows / losses).astype(int)] = 2
    return steps.cumsum() - 1


def signal_at(ticks: np.ndarray, channels: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of (channel, row), each with its rows."""
    state, done = np.zeros((len(LOW_PASS), channels, 2)), 0
    for start in range(0, len(ticks), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        values, state = sosfilt(LOW_PASS, RNG.normal(0, 100, (channels, ticks[rows][-1] + 1 - done)), zi=state)
        yield rows, values[:, ticks[rows] - done].round(3).astype(np.float32)
        done += values.shape[1]


def whole_signal(ticks: np.ndarray, channels: int) -> np.ndarray:
    return np.hstack([values for _, values in signal_at(ticks, channels)])


def stamps_of(ticks: np.ndarray) -> np.ndarray:
    return (START + ticks / RATE + RNG.normal(0, JITTER, len(ticks))).round(5)


def write_table(path: Path, ticks: np.ndarray, channels: int, **clocks: np.ndarray) -> int:
    names = [*clocks, *(f"channel{number}" for number in range(channels))]
    types = [*(pa.from_numpy_dtype(clock.dtype) for clock in clocks.values()), *[pa.float32()] * channels]
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, pa.schema(zip(names, types, strict=True))) as output:
        for rows, values in signal_at(ticks, channels):
            output.write_table(pa.table([*(clock[rows] for clock in clocks.values()), *values], names))
    return int(ticks[-1] + 1 - len(ticks))


def log(path: Path, rows: int, losses: int = 10, channels: int = 6) -> int:
    ticks = ticks_of(rows, max(losses, rows // 10_000))
    return write_table(path, ticks, channels, time=stamps_of(ticks))


def study(path: Path, rows: int) -> int:
    path.mkdir()
    return sum(log(path / f"subject{number:03}.csv", rows // STUDY_FILES, 2) for number in range(STUDY_FILES))


def parquet(path: Path, rows: int) -> int:
    ticks = ticks_of(rows, max(5, rows // 100_000))
    return write_table(path, ticks, 2, time=stamps_of(ticks))


def packets(path: Path, rows: int) -> int:
    """Whole packets are lost. Each is stamped when it arrives, and its samples have a counter of 8 bits."""
    sent = ticks_of(rows // PACKET_ROWS, max(2, rows // 20_000))
    ticks = (PACKET_ROWS * sent[:, None] + np.arange(PACKET_ROWS)).ravel()
    arrivals = np.maximum.accumulate(START + PACKET_ROWS * sent / RATE + RNG.exponential(MEAN_DELAY, len(sent)))
    return write_table(path, ticks, 6, time=arrivals.round(3).repeat(PACKET_ROWS), counter=ticks % 256)


def edf(path: Path, rows: int) -> int:
    """Eight channels. The format has no stamps."""
    losses = max(2, rows // 360_000)
    values = whole_signal(ticks_of(rows // EEG_RATE * EEG_RATE, losses), 8)
    signals = [edfio.EdfSignal(row.astype(float), EEG_RATE, label=f"EEG {number}") for number, row in enumerate(values)]
    edfio.Edf(signals).write(path)
    return losses


def xdf(path: Path, rows: int, losses: int = 10) -> int:
    """One stream of eight channels, with a stamp on each sample and a clock offset every 5 seconds."""

    def chunk(tag: int, *parts: bytes) -> bytes:
        return struct.pack("<BIH", 4, 2 + sum(map(len, parts)), tag) + b"".join(parts)

    ticks, stream = ticks_of(rows, losses), struct.pack("<I", 1)
    samples = np.zeros(rows, [("stamp_bytes", "u1"), ("stamp", "<f8"), ("values", "<f4", 8)])
    samples["stamp_bytes"] = 8
    samples["stamp"] = stamps_of(ticks) - START + 1000
    samples["values"] = whole_signal(ticks, 8).T
    facts = {"name": "EEG", "type": "EEG", "channel_count": 8, "nominal_srate": RATE, "channel_format": "float32"}
    header = "".join(f"<{name}>{value}</{name}>" for name, value in facts.items())
    with path.open("wb") as file:
        file.write(b"XDF:" + chunk(1, b"<info><version>1.0</version></info>"))
        file.write(chunk(2, stream, f"<info>{header}<desc/></info>".encode()))
        for start in range(0, rows, XDF_CHUNK_ROWS):
            part = samples[start : start + XDF_CHUNK_ROWS]
            file.write(chunk(3, stream, struct.pack("<BI", 4, len(part)), part.tobytes()))
            if start % (5 * RATE) == 0:
                file.write(chunk(4, stream, struct.pack("<dd", part["stamp"][0], RNG.normal(-0.2, 1e-5))))
    return losses


def ulog(path: Path, rows: int) -> int:
    """Topics of six channels that span the same time. The nth has 1/n of the first one's rate, and loses one sample."""

    def message(kind: bytes, content: bytes) -> bytes:
        return struct.pack("<Hc", len(content), kind) + content

    layout = np.dtype([("size", "<u2"), ("kind", "S1"), ("topic", "<u2"), ("stamp", "<u8"), ("values", "<f4", 6)])
    periods = np.arange(1, TOPICS + 1)
    with path.open("wb") as file:
        file.write(b"ULog\x01\x12\x35\x01" + bytes(8))
        file.writelines(message(b"F", b"topic%d:uint64_t timestamp;float[6] value;" % n) for n in range(TOPICS))
        for topic, period in enumerate(periods):
            ticks = ticks_of(round(rows / period / (1 / periods).sum()), 1)
            samples = np.zeros(len(ticks), layout)
            samples[["size", "kind", "topic"]] = layout.itemsize - 3, b"D", topic
            samples["stamp"] = 1e6 * (stamps_of(period * ticks) - START + 10)
            samples["values"] = whole_signal(ticks, 6).T
            file.write(message(b"A", struct.pack("<BH", 0, topic) + b"topic%d" % topic) + samples.tobytes())
    return TOPICS


if __name__ == "__main__":
    endings = {log: ".csv", study: "", packets: ".csv", parquet: ".parquet", edf: ".edf", xdf: ".xdf", ulog: ".ulg"}
    kind, count, folder = sys.argv[1:]
    write = next(writer for writer in endings if writer.__name__ == kind)
    target = Path(folder, kind + endings[write])
    print(json.dumps({"path": str(target), "lost": write(target, int(count))}))
