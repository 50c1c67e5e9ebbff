"""A device, a link and a receiver that go wrong in the ways that real ones do. The true times are kept for scoring."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from strode.data import Floats, Ints


@dataclass(frozen=True)
class Faults:
    """Lengths of time are in ticks. The defaults give a perfect clock."""

    rate: float = 100.0
    wander: float = 0.0
    """The share by which the period swings, slowly."""
    rate_change: float = 1.0
    """The period is multiplied by this at one place."""
    packet: int = 1
    loss: float = 0.0
    """The chance that a packet is lost."""
    outage: int = 0
    duplicates: int = 0
    swaps: int = 0
    jitter: float = 0.0
    lateness: float = 0.0
    stalls: float = 0.0
    """The chance that the link holds a packet up, with all that follow it, for many times its usual delay."""
    stamped: str = "arrival"
    """One of arrival (when the packet came), spread (that, counted back over its rows) and device (each row's own)."""
    steps: tuple[float, ...] = ()
    resolution: float = 0.0
    stamp_modulus: float = 0.0
    counter_modulus: int = 0
    counts_packets: bool = False
    counter_restarts: bool = False
    """After the outage."""
    wild: int = 0
    """Cells of nonsense in each of the two columns."""

    @classmethod
    def at_random(cls, rng: np.random.Generator) -> "Faults":
        """A mixture in which each fault is present now and then."""

        def maybe(chance: float, *values: Any) -> Any:
            return values[rng.integers(len(values))] if rng.random() < chance else type(values[0])()

        stamped = rng.choice(["arrival", "spread", "device"])
        packet = maybe(0.6, 2, 4, 10, 20) or 1
        exact = stamped == "device"
        return cls(
            rate=rng.choice([25.0, 100.0, 256.0]) * (1 + maybe(0.5, 1e-4, -0.003, 0.08)),
            wander=maybe(0.2, 2e-4, 2e-3),
            rate_change=maybe(0.12, 0.5, 1.25, 1.6) or 1.0,
            packet=packet,
            loss=maybe(0.7, 0.003, 0.02, 0.1),
            outage=maybe(0.4, 40, 300, 5000),
            duplicates=maybe(0.2, 1, 4),
            swaps=maybe(0.2, 1, 4),
            jitter=maybe(0.6, 0.02, 0.1),
            lateness=0.0 if exact else maybe(1, 0.1, 0.5, 2.0),
            stalls=0.0 if exact else maybe(0.3, 0.01, 0.04),
            stamped=str(stamped),
            steps=maybe(0.3, (-30.5,), (57.3,), (-4000.2, 21.7)),
            resolution=maybe(0.5, 0.1, 0.25) if not exact else maybe(0.6, 0.1, 25.0),
            stamp_modulus=maybe(0.1, 700.0) * exact,
            counter_modulus=maybe(0.7, 256, 1000, 65_536),
            counts_packets=bool(maybe(0.3, 1)),
            counter_restarts=bool(maybe(0.4, 1)),
            wild=maybe(0.25, 1, 3),
        )


class Log(NamedTuple):
    """An entry for each row, in the order of arrival. `times` and `stamps` are in seconds."""

    ticks: Ints
    times: Floats
    stamps: Floats
    counter: Floats


def faulty_log(rows: int, faults: Faults, rng: np.random.Generator) -> Log:
    """About so many rows. The faults that happen once are spread over the middle of the log, away from each other."""
    size = faults.packet
    packets = rows // faults.packet
    places = rng.permutation(np.linspace(0.15 * packets, 0.85 * packets, 14).astype(int))
    outage_at, change_at, *others = places.tolist()
    skipped = rng.geometric(1 - faults.loss, packets) * (np.arange(packets) > 0)
    skipped[outage_at] += -(-faults.outage // size)
    numbers = np.cumsum(skipped)
    ticks = numbers[:, None] * size + np.arange(size)
    every = np.arange(ticks.max() + 1)
    periods = np.where(every > ticks[change_at, 0], faults.rate_change, 1.0)
    times = np.cumsum(periods * (1 + faults.wander * np.sin(every / 1500 + rng.uniform(0, 7))))[ticks]

    counted = (ticks // size if faults.counts_packets else ticks) + rng.integers(faults.counter_modulus or 5000)
    if faults.counter_restarts and faults.outage:
        counted[outage_at:] -= counted[outage_at, 0]
    order = np.arange(packets)
    for at in others[: faults.swaps]:
        order[[at, at + 1]] = at + 1, at
    again = np.sort(others[4 : 4 + faults.duplicates]).astype(int)
    order = np.insert(order, again + 1, order[again])

    stamps = times[order] + faults.jitter * rng.standard_normal((len(order), size if faults.stamped == "device" else 1))
    if faults.stamped != "device":
        delays = rng.exponential(faults.lateness * np.where(rng.random(len(order)) < faults.stalls, 20, 1))
        arrivals = np.maximum.accumulate(stamps[:, -1] + delays)[:, None]
        stamps = arrivals + (faults.stamped == "spread") * (times[order] - times[order][:, -1:])
    for at, step in zip(others[8:], faults.steps, strict=False):
        stamps[order >= at] += step
    stamps = stamps.ravel() + rng.uniform(1e5, 2e5)
    stamps = stamps % faults.stamp_modulus if faults.stamp_modulus else stamps
    stamps = stamps // faults.resolution * faults.resolution if faults.resolution else stamps
    counter = (
        (counted[order] % faults.counter_modulus if faults.counter_modulus else counted[order]).ravel().astype(float)
    )
    stamps[rng.integers(len(stamps), size=faults.wild)] = rng.uniform(0, 1e6, faults.wild).round()
    counter[rng.integers(len(counter), size=faults.wild)] = rng.integers(
        faults.counter_modulus or 10**6, size=faults.wild
    )
    return Log(ticks[order].ravel(), times[order].ravel() / faults.rate, stamps / faults.rate, counter)
