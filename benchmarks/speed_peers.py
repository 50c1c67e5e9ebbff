"""What a user would run in place of `strode check`. Each imports only what it needs, since that counts in its time.

python benchmarks/speed_peers.py pandas|pyxdf|pyulog|band-pass PATH
"""

import sys
from pathlib import Path

import numpy as np


def lost_samples(stamps: np.ndarray) -> float:
    """Each gap, in whole multiples of the median one."""
    gaps = np.diff(stamps.astype(float))
    period = np.median(gaps) if len(gaps) else 0
    return np.maximum(np.rint(gaps / period) - 1, 0).sum() if period else np.nan


def with_pandas(path: Path) -> None:
    import pandas as pd

    for file in sorted(path.glob("*.csv")) or [path]:
        table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)
        print(file, lost_samples(table["time"].to_numpy()))


def with_pyxdf(path: Path) -> None:
    """By default it synchronises the clocks and takes the jitter out."""
    import pyxdf

    pyxdf.load_xdf(path)


def with_pyulog(path: Path) -> None:
    from pyulog import ULog

    for topic in ULog(str(path)).data_list:
        print(topic.name, lost_samples(topic.data["timestamp"]))


def band_pass(path: Path) -> None:
    """No common tool looks for losses without stamps, so this is the first step of any analysis of EEG."""
    from edfio import read_edf
    from scipy.signal import butter, sosfiltfilt

    for channel in read_edf(path).signals:
        sosfiltfilt(butter(4, (1, 40), "bandpass", output="sos", fs=channel.sampling_frequency), channel.data)


if __name__ == "__main__":
    peers = {"pandas": with_pandas, "pyxdf": with_pyxdf, "pyulog": with_pyulog, "band-pass": band_pass}
    peers[sys.argv[1]](Path(sys.argv[2]))
