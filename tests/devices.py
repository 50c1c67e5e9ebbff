"""Small device files, each written with its format's own library where that can write."""

import struct

import edfio
import numpy as np
import pandas as pd
from recordings import tones, without

TICKS = without(503, 100, 300, 301)
VALUES = tones(TICKS)
NAMES = ["Fz", "Cz", "Pz"]


def edf(path, values=VALUES, annotations=((3.0, 1.5, "eyes closed"),), others=()):
    file_type, signal = (edfio.Bdf, edfio.BdfSignal) if str(path).endswith("bdf") else (edfio.Edf, edfio.EdfSignal)
    signals = [signal(own, 50, label=name, physical_dimension="uV") for name, own in zip(NAMES, values.T, strict=True)]
    signals += [signal(own, rate, label=name, **more) for name, own, rate, more in others]
    file_type(signals, annotations=[edfio.EdfAnnotation(*own) for own in annotations]).write(path)
    return path


def xdf(path, streams):
    """pyxdf only reads. A stream is (name, nominal rate, stamps, rows, clock offset). Rows of text are markers."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    parts = [b"XDF:", chunk(1, b"<info><version>1.0</version></info>")]
    for number, (name, rate, stamps, rows, offset) in enumerate(streams, 1):
        is_text, key = isinstance(rows[0], str), struct.pack("<I", number)
        channels = "" if is_text else "".join(f"<channel><label>{own}</label></channel>" for own in NAMES)
        header = (
            f"<info><name>{name}</name><type>EEG</type><channel_count>{1 if is_text else 3}</channel_count>"
            f"<nominal_srate>{rate}</nominal_srate><channel_format>{'string' if is_text else 'double64'}"
            f"</channel_format><desc><channels>{channels}</channels></desc></info>"
        )
        cells = [struct.pack("<BB", 1, len(row)) + row.encode() if is_text else row.tobytes() for row in rows]
        samples = b"".join(struct.pack("<Bd", 8, stamp) + own for stamp, own in zip(stamps, cells, strict=True))
        parts += [chunk(2, key + header.encode()), chunk(3, key + struct.pack("<BI", 4, len(rows)) + samples)]
        parts += [chunk(4, key + struct.pack("<dd", time, offset)) for time in (stamps[0], stamps[-1] + 1)]
    path.write_bytes(b"".join(parts))
    return path


def ulog(path, topics, dropouts=()):
    """pyulog only writes a log that it has read. Each topic is its microseconds and rows of three floats.

    Each dropout is its microsecond and its length in milliseconds. A lone message comes first, as a stale one does.
    """

    def message(kind, content):
        return struct.pack("<HB", len(content), ord(kind)) + content

    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    parts += [message("F", f"{name}:uint64_t timestamp;float[3] v;float limit;".encode()) for name in topics]
    timed = [(start, message("O", struct.pack("<H", length))) for start, length in dropouts]
    for number, (name, (stamps, rows)) in enumerate(topics.items()):
        parts.append(message("A", struct.pack("<BH", 0, number) + name.encode()))
        timed += [
            (t * (len(stamps) > 1), message("D", struct.pack("<HQ4f", number, t, *row, np.inf)))
            for t, row in zip(stamps, rows, strict=True)
        ]
    path.write_bytes(b"".join([*parts, *(content for _, content in sorted(timed, key=lambda pair: pair[0]))]))
    return path


def pose(ticks, unsure):
    """DeepLabCut's frame. The nose is far off on the `unsure` rows."""
    points = np.c_[tones(ticks), tones(ticks + 7, seed=1)[:, 0]]
    is_unsure = np.isin(np.arange(len(ticks)), unsure)
    likely = np.random.default_rng(0).uniform(0.9, 1, (2, len(ticks)))
    columns = [points[:, 0] + 50 * is_unsure, points[:, 1], likely[0] - 0.8 * is_unsure, *points[:, 2:].T, likely[1]]
    names = [["net"], ["nose", "tail"], ["x", "y", "likelihood"]]
    return pd.DataFrame(
        np.array(columns).T, columns=pd.MultiIndex.from_product(names, names=["scorer", "bodyparts", "coords"])
    )
