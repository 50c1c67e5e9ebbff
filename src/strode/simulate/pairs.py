"""Two devices that record the same happenings, each on its own clock. `true_time` is the first one's."""

import numpy as np
import pandas as pd

from strode.data import Floats

FINE_RATE = 400


def on_own_clock(table: pd.DataFrame, rng: np.random.Generator, lost: float = 0.0) -> pd.DataFrame:
    """With a `time` that starts anywhere, drifts and wanders, and runs on across `lost` seconds in the middle."""
    times = table["true_time"].to_numpy()
    cut = np.searchsorted(times, times[0] + rng.uniform(0.4, 0.6) * np.ptp(times))
    resumed = np.searchsorted(times, times[cut] + lost)
    table = table.drop(index=table.index[cut:resumed]).reset_index(drop=True)
    elapsed = np.r_[times[:cut], times[resumed:] - (times[resumed] - times[cut])] - times[0]
    # A crystal's speed follows the temperature, by a part or two in a million.
    wander = 2e-6 * 300 * np.sin(elapsed / 300 + rng.uniform(0, 2 * np.pi))
    table.insert(0, "time", (round(rng.uniform(10, 1000)) + elapsed * (1 + rng.uniform(-1e-4, 1e-4)) + wander).round(6))
    return table


def moving_body(rng: np.random.Generator, seconds: float, walks: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An accelerometer at 200 Hz, mounted anyhow, and an optical marker at 100 Hz, on one limb."""
    times = np.arange(0, seconds, 1 / FINE_RATE)
    position = np.stack([0.02 * _smooth_noise(rng, len(times), 0.05) for _ in range(3)], 1)
    if walks:
        phase = 2 * np.pi * np.cumsum(0.9 + 0.03 * _smooth_noise(rng, len(times), 0.5)) / FINE_RATE
        harmonics = np.arange(1, 7)
        shape = np.random.default_rng(0).normal(size=(12, 3)) / np.tile(harmonics, 2)[:, None] ** 2
        position = (
            0.02 * position
            + 0.1 * np.c_[np.sin(np.outer(phase, harmonics)), np.cos(np.outer(phase, harmonics))] @ shape
        )
    acceleration = np.gradient(np.gradient(position, axis=0), axis=0) * FINE_RATE**2 + [0, 0, 9.81]
    mounting = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    sensed = (acceleration @ mounting + rng.normal(0, 0.2, position.shape))[::2]
    seen = (1000 * position + rng.normal(0, 0.2, position.shape))[::4]
    imu = pd.DataFrame(sensed.round(3), columns=["acc_x", "acc_y", "acc_z"]).assign(true_time=times[::2])
    return imu, pd.DataFrame(seen.round(2), columns=["x", "y", "z"]).assign(true_time=times[::4])


def beating_heart(
    rng: np.random.Generator, seconds: float, variation: float = 0.03
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two leads, at 250 and 125 Hz. The intervals between beats have a standard deviation of `variation` seconds."""
    beats = np.cumsum(0.8 + variation * rng.normal(size=int(2 * seconds)))
    times = np.arange(0, seconds, 1 / 250)
    since = times - beats[np.searchsorted((beats[1:] + beats[:-1]) / 2, times)]
    spike, wave = np.exp(-((since / 0.02) ** 2)), np.exp(-(((since - 0.25) / 0.06) ** 2))
    first, second = (lead + rng.normal(0, 0.03, len(times)) for lead in (spike + 0.2 * wave, 0.2 * wave - 0.6 * spike))
    return pd.DataFrame({"I": first, "true_time": times}), pd.DataFrame({"V1": second, "true_time": times})[::2]


def heart_and_pulse(rng: np.random.Generator, seconds: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An ECG, and a pressure that is mostly breathing and noise but for its steep rise at each beat."""
    lead = beating_heart(rng, seconds)[0]
    times, spikes = lead.true_time.to_numpy(), (lead.I - 0.5).clip(lower=0).to_numpy()
    wave = np.convolve(spikes, np.exp(-np.arange(250) / 75))[: len(times)]
    pressure = 80 + 10 * wave + 4 * np.sin(1.6 * times) + rng.normal(0, 0.5, len(times))
    return lead, pd.DataFrame({"pressure": pressure, "true_time": times})[::2]


def pulse_lists(rng: np.random.Generator, seconds: float, variation: float = 0.5) -> tuple[pd.DataFrame, pd.DataFrame]:
    """About one a second. Each device misses a tenth, has a few of its own, and stamps them to about a millisecond."""
    pulses = np.cumsum(1 + variation * rng.uniform(-1, 1, int(seconds)))

    def noticed() -> pd.DataFrame:
        times = np.r_[pulses[rng.random(len(pulses)) > 0.1], rng.uniform(0, seconds, len(pulses) // 30)]
        return pd.DataFrame({"true_time": np.sort(times + rng.normal(0, 1e-3, len(times)))})

    return noticed(), noticed()


def _smooth_noise(rng: np.random.Generator, count: int, seconds: float) -> Floats:
    """Of unit variance, and alike over about so many seconds."""
    spectrum = (
        np.fft.rfft(rng.normal(size=count))
        / (1 + (2 * np.pi * seconds * np.fft.rfftfreq(count, 1 / FINE_RATE)) ** 2) ** 2
    )
    noise = np.fft.irfft(spectrum, count)
    return np.asarray(noise / noise.std())
