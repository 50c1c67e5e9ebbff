"""What is measured. Each process gives (row, channel) values on an even clock, at any scale."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from pretraining.recordings.draws import Rng, activity, log_uniform, low_passed, resonant, standardised, wander
from strode.data import Floats

LEAD_IN = 200
"""Rows that are thrown away while filters settle."""


def shaped_noise(rows: int, channels: int, rng: Rng) -> Floats:
    """A power law with a knee, humps and narrow peaks, as in EEG, turbulence and vibration."""
    frequency = np.fft.rfftfreq(2 * rows)[:, None]
    gain = (frequency + log_uniform(5e-4, 0.1, rng)) ** -(rng.uniform(0, 1.8) + 0.1 * rng.standard_normal(channels))
    for _ in range(rng.integers(4)):
        centre = log_uniform(0.005, 0.5, rng)
        height = log_uniform(0.5, 30, rng) * rng.random(channels)
        gain = gain * (1 + height / (1 + ((frequency - centre) / (centre * log_uniform(0.01, 0.7, rng))) ** 2))
    if rng.random() < 0.5:
        gain = gain / np.sqrt(1 + (frequency / log_uniform(0.01, 0.45, rng)) ** (2 * rng.integers(1, 7)))
    white = rng.standard_normal((2, len(frequency), channels))
    return np.asarray(np.fft.irfft(gain * (white[0] + 1j * white[1]), axis=0)[:rows])


def _ringing(drive: Floats, rng: Rng) -> Floats:
    """The response of a body with a few resonances, side by side or one after another."""
    in_turn, response = rng.random() < 0.5, np.zeros_like(drive)
    for _ in range(rng.integers(1, 5)):
        frequency = log_uniform(0.01, 0.45, rng)
        mode = standardised(resonant(drive, frequency, frequency * log_uniform(0.01, 0.7, rng)))
        response, drive = (mode, mode) if in_turn else (response + mode * rng.standard_normal(mode.shape[1]), drive)
    return low_passed(response, log_uniform(0.03, 0.5, rng), rng.integers(1, 5)) if rng.random() < 0.5 else response


def driven(rows: int, channels: int, rng: Rng) -> Floats:
    """Resonances driven by noise that comes and goes, as in muscle or machinery."""
    drive = rng.standard_t(log_uniform(2.5, 50, rng), (rows, channels))
    return _ringing(drive * activity(rows, rng) if rng.random() < 0.6 else drive, rng)


def impacts(rows: int, channels: int, rng: Rng) -> Floats:
    """Knocks at random times. A sudden onset is the commonest thing to mistake for a loss."""
    knocks = (rng.random((rows, 1)) < log_uniform(0.002, 0.05, rng)) * np.exp(rng.standard_normal((rows, 1)))
    return _ringing((knocks + log_uniform(1e-3, 0.1, rng)) * rng.standard_normal((rows, channels)), rng)


def _phase(rows: int, period: float, rng: Rng) -> Floats:
    """Cycles since the start, at a pace that varies slowly and within each cycle."""
    slow = wander(rows, 1, period * log_uniform(1, 20, rng), rng) * log_uniform(0.003, 0.2, rng)
    quick = wander(rows, 1, max(4.0, period / 3), rng) * log_uniform(0.002, 0.1, rng)
    return np.asarray(rng.random() + np.exp(slow + quick)[:, 0].cumsum() / period)


def beats(rows: int, channels: int, rng: Rng) -> Floats:
    """A few waves that recur, each beat a little different, as in a heart's signals or breathing."""
    period = log_uniform(12, 900, rng)
    phase, total = _phase(rows, period, rng), np.zeros((rows, channels))
    unlike, skew = log_uniform(0.01, 0.4, rng), rng.uniform(0, 0.4)
    for _ in range(rng.integers(1, 7)):
        width, turned = log_uniform(min(1.5, period / 10), period / 5, rng), phase + rng.random()
        beat = turned.astype(int)
        height, lateness = unlike * rng.standard_normal((2, beat[-1] + 1, 1))[:, beat]
        offset = (turned % 1 - 0.5)[:, None] * period / width + lateness + 0.3 * rng.standard_normal(channels)
        offset /= 1 + skew * np.tanh(offset)
        wave = np.exp(-(offset**2) / 2) * np.cos(rng.choice([0, 1, 3]) * rng.random() * offset + rng.uniform(0, 6.3))
        total += wave * (1 + height) * np.sin(np.pi * (turned % 1))[:, None] ** 2 * rng.standard_normal(channels)
    return total


def strides(rows: int, channels: int, rng: Rng) -> Floats:
    """A smooth cycle with a pause and a jolt in it, as in gait or a machine's stroke."""
    period = log_uniform(8, 400, rng)
    phase = _phase(rows, period, rng)
    knots = rng.standard_normal((rng.integers(3, 4 + int(min(period / 3, 24))), channels))
    shape = CubicSpline(np.linspace(0, 1, len(knots) + 1), np.vstack([knots, knots[:1]]), bc_type="periodic")
    motion = shape(phase % 1) + log_uniform(0.01, 0.5, rng) * wander(rows, channels, 1 + period / len(knots), rng)
    if rng.random() < 0.5:
        swing = np.sin(2 * np.pi * phase[:, None] + np.pi * rng.integers(2, size=channels) * rng.integers(2))
        motion *= 0.02 + (1 + np.tanh(log_uniform(2, 10, rng) * (swing + rng.uniform(-0.3, 0.6)))) / 2
    for _ in range(rng.integers(3) if period > 30 else 0):
        since = ((phase + rng.random()) % 1)[:, None] * period
        burst = np.exp(-since / log_uniform(0.5, period / 8, rng))
        repeated = np.sin(since * rng.uniform(0.2, 2.5, channels)) * rng.standard_normal(channels)
        jolt = burst * (repeated + log_uniform(0.1, 3, rng) * rng.standard_normal((rows, channels)))
        jolt = _ringing(jolt, rng) if rng.random() < 0.6 else jolt
        motion += log_uniform(0.02, 1, rng) * standardised(jolt)
    return np.asarray(motion)


def voiced(rows: int, channels: int, rng: Rng) -> Floats:
    """A train of pulses through resonances that change, as in speech or an engine."""
    period = log_uniform(8, 250, rng)
    pulses = np.diff(np.floor(_phase(4 * rows, 4 * period, rng)), prepend=0)
    drive = gaussian_filter1d(pulses, log_uniform(2, 12, rng))[::4, None]
    drive = standardised(drive) + log_uniform(0.01, 0.7, rng) * rng.standard_normal((rows, channels))
    share = (1 + np.tanh(wander(rows, 1, log_uniform(300, 3000, rng), rng))) / 2
    return np.asarray(share * _ringing(drive, rng) + (1 - share) * _ringing(drive, rng))


def tones(rows: int, channels: int, rng: Rng) -> Floats:
    """Steady tones that beat against each other, as in tides, or that glide."""
    base, total = log_uniform(0.002, 0.3, rng), np.zeros((rows, channels))
    glide = log_uniform(0.01, 0.8, rng) * rng.integers(2)
    for _ in range(rng.integers(1, 7)):
        frequency = base * rng.choice([0.5, 1, 2, log_uniform(0.2, 4, rng)]) * rng.uniform(0.92, 1.08)
        phase = frequency * np.exp(glide * wander(rows, 1, log_uniform(100, 3000, rng), rng)).cumsum(0)
        total += np.sin(2 * np.pi * (phase + rng.random(channels))) * rng.standard_normal(channels) * rng.random()
    return total


def movement(rows: int, channels: int, rng: Rng) -> Floats:
    """Smooth reaches with pauses between them, and some tremor, as in motion capture."""
    pace = log_uniform(5, 300, rng)
    speed = wander(rows, channels, pace, rng) * np.exp(rng.uniform(0, 1.2) * wander(rows, channels, pace, rng))
    speed = gaussian_filter1d(speed, pace / 6, axis=0) + log_uniform(1e-3, 0.3, rng) * standardised(
        wander(rows, channels, max(1.5, pace * log_uniform(0.03, 0.5, rng)), rng)
    )
    speed = speed * activity(rows, rng) if rng.random() < 0.5 else speed
    return np.asarray(lfilter([1], [1, -np.exp(-1 / (pace * log_uniform(0.5, 20, rng)))], speed, axis=0))


def switching(rows: int, channels: int, rng: Rng) -> Floats:
    """Ramps, resets and square waves, as a controller or a tank makes them, with corners that are no loss."""
    phase = _phase(rows, log_uniform(10, 500, rng), rng)[:, None] + rng.random(channels)
    shapes = phase % 1, np.abs(phase % 1 - 0.5), 1.0 * (phase % 1 < rng.random()), np.abs(np.sin(np.pi * phase))
    return np.asarray(lfilter([1], [1, -np.exp(-1 / log_uniform(0.1, 30, rng))], shapes[rng.integers(4)], axis=0))


def orbit(rows: int, channels: int, rng: Rng) -> Floats:
    """A random nonlinear system, whose motion may be periodic, stiff or chaotic."""
    from pretraining.recordings.orbits import integrate

    size = int(rng.integers(2, 9))
    coupling, feedback = rng.standard_normal((2, size, size))
    linear = (coupling - coupling.T) / np.sqrt(size) + rng.uniform(0.1, 1) * np.eye(size)
    rates = np.exp(rng.uniform(0, 1) * rng.standard_normal(size))
    step = log_uniform(0.02, 0.6, rng) / np.sqrt(rates.max())
    path = integrate(linear, rng.uniform(0, 1.5) * feedback, rates * step, rng.standard_normal(size), rows)
    return np.asarray(standardised(path) @ rng.standard_normal((size, channels)))


Process = Callable[[int, int, Rng], Floats]
PROCESSES: dict[Process, float] = {
    **{shaped_noise: 4, driven: 2, impacts: 1, beats: 3, strides: 3},
    **{voiced: 1.2, tones: 1.2, movement: 2.5, switching: 0.4, orbit: 1.5},
}
"""With how often each is drawn."""
SMOOTH_PROCESSES = PROCESSES | {orbit: 14, tones: 3, strides: 4}
"""Uneven gaps can be measured only on signals like these."""


def scene(rows: int, channels: int, processes: dict[Process, float], rng: Rng) -> Floats:
    """One to four processes at once, mixed into the channels. Some channels may be rates or functions of others."""
    shares, total = np.array(list(processes.values())), np.zeros((rows, channels))
    for index in range(rng.choice(4, p=[0.25, 0.4, 0.25, 0.1]) + 1):
        count = min(12, channels if rng.random() < 0.6 else int(rng.integers(1, channels + 1)))
        process = list(processes)[rng.choice(len(shares), p=shares / shares.sum())]
        part = standardised(process(rows + LEAD_IN, count, rng)[LEAD_IN:])
        if rng.random() < 0.25:
            part *= activity(rows, rng)
        if count > 1 and rng.random() < 0.2:
            part[:, 1::2] = standardised(np.gradient(part[:, :-1:2], axis=0))
        mixing = np.eye(count, channels) + log_uniform(0.02, 3, rng) * rng.standard_normal((count, channels))
        part = standardised(part @ mixing)
        if rng.random() < 0.15:
            part = np.sin(rng.uniform(0.2, 1.2) * part + rng.uniform(0, 6.3, channels))
        total += part * (log_uniform(0.01, 1.5, rng) if index else 1) * np.exp(0.4 * rng.standard_normal(channels))
    return standardised(total)
