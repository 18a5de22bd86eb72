# SPDX-License-Identifier: BSD-3-Clause
"""Finds the period of a job's I/O by autocorrelation, and judges whether its bursts keep it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orrery.io_scheduler.darshan_jobs import NO_COMPUTE, NOT_ENOUGH_DATA, NOT_PERIODIC, PERIODIC
from orrery.textfiles import counted
from orrery.units import readable_time

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_LEAST_BINS, _MOST_BINS = 1 << 14, 1 << 20
_BINS_IN_A_PAUSE = 8
#: The quietest bins, up to this share of all bytes, are background such as logging.
_BACKGROUND = 0.05
#: If that leaves no clear bursts, the background may be heavier.
_HEAVY_BACKGROUNDS = (0.2, 0.45)
#: A job that has some rank in an I/O call for this share of the time does not compute.
_ALWAYS_BLOCKED = 0.95
#: The autocorrelation is blurred over this share of the lag, so that jitter hides no peak.
_BLUR = 0.085
_LAG_STEP = 1.03
_LEAST_CORRELATION = 0.3
#: Chance alone gives a series of n periods peaks of up to about this over the root of n.
_CHANCE = 1.25
#: Multiples of a period fit as well as it does, so the shortest within this share of the best wins.
_NEARLY_AS_GOOD = 0.85
#: A burst that holds a pause of this share of the one after it may be two bursts.
_LONGEST_DIP = 0.75
#: Without a period, a pause below this share of the typical one lies within a burst.
_SHORT_PAUSE = 0.25
#: An interval within this share of the median, and one bin, is regular.
_REGULAR = 0.15
#: In a heat map, a longer pause within a burst is compute.
_LONGEST_DIP_BINS = 2
#: A first or last burst of this many times any other is start-up or final I/O.
_OUTLIER = 3
#: A call is large if it is within this factor of those that hold most of the bytes.
_LARGE_CALLS = 10
_LEAST_BURSTS = 4
_LEAST_CONFIDENCE = 0.7
_LEAST_BINS_IN_A_PERIOD = 4


@dataclass(frozen=True)
class Activity:
    """The bytes moved in each of some equal bins of time."""

    volumes: Floats
    bin_s: float
    #: The share of each bin in which some rank is in an I/O call, if the log times its calls.
    blocked: Floats | None = None


@dataclass(frozen=True)
class Finding:
    verdict: str
    reason: str
    #: The chance that one more interval would be regular, by Laplace's rule of succession.
    confidence: float | None = None
    period_s: float | None = None
    #: The means of one instance.
    compute_s: float | None = None
    volume_bytes: float | None = None


def activity_of(transfers: Sequence[tuple[float, ...]], duration: float) -> Activity:
    """Spreads each transfer (start, end, bytes, and perhaps rank) over the bins that it touches."""
    rows = sorted((*transfer, 0)[:4] for transfer in transfers)
    starts, ends, sizes, ranks = np.array(rows, dtype=float).reshape(-1, 4).T
    ends = np.maximum(starts, ends)
    heavy = sizes[_above_background(sizes, _HEAVY_BACKGROUNDS[-1])] if sizes.any() else sizes
    large = np.flatnonzero(_LARGE_CALLS * sizes >= heavy.min(initial=np.inf))
    lows, highs = _union(starts[large], ends[large])
    pause = _typical(lows[1:] - highs[:-1]) or duration
    count = int(np.clip(_BINS_IN_A_PAUSE * duration / pause, _LEAST_BINS, _MOST_BINS))
    width = duration / count

    first, last = (np.clip((times / width).astype(int), 0, count - 1) for times in (starts, ends))
    shares = sizes / (last - first + 1)
    steps = np.bincount(first, shares, count + 1) - np.bincount(last + 1, shares, count + 1)
    volumes = np.maximum(np.cumsum(steps[:-1], dtype=float), 0)

    # Ranks wait for each other's large calls, but not for small ones, which would add up to all
    # of the time in a large job. The rank that waits longest stands for those.
    _, members = np.unique(ranks, return_inverse=True)
    slowest = np.bincount(members, ends - starts, 1).argmax()
    blocking = np.union1d(large, np.flatnonzero(members == slowest))
    lows, highs = _union(starts[blocking], ends[blocking])
    covered = np.cumsum(highs - lows)
    times = np.append(0, np.column_stack([lows, highs]))
    totals = np.append(0, np.column_stack([covered - (highs - lows), covered]))
    blocked = np.diff(np.interp(np.arange(count + 1) * width, times, totals)) / width
    return Activity(volumes, width, blocked)


def _union(starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Cuts each call, in the order of their starts, to the part that no earlier call covers."""
    highs = np.maximum.accumulate(ends)
    return np.maximum(starts, np.append(0, highs)[:-1]), highs


def _typical(pauses: NDArray[Any]) -> float:
    """The median weighted by length: the pause in which a random idle moment falls."""
    ordered = np.sort(np.append(pauses, 0))
    return float(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() * 0.5)])


class _Bursts:
    """The busy bins, cut into bursts after those of them that ``breaks`` picks."""

    def __init__(self, volumes: Floats, busy: Indices, breaks: Indices) -> None:
        self.firsts, lasts = busy[np.append(0, breaks + 1)], busy[np.append(breaks, -1)]
        # The bins at a burst's edges count as far as they are filled. A burst with no inner bin
        # shows no rate to compare with, but touches on average one bin more than its length.
        filled = np.pad(np.minimum(volumes / np.median(volumes[busy]), 1), 1)
        edges = sum(filled[bins + 1] for bins in (self.firsts - 1, self.firsts, lasts, lasts + 1))
        spans = lasts - self.firsts
        self.lengths = np.where(spans > 1, spans - 1 + edges, spans)
        # The background goes to the nearest burst, so that no byte is lost.
        self.sizes = np.add.reduceat(volumes, np.append(0, (lasts[:-1] + self.firsts[1:] + 1) // 2))
        self._gaps, self._breaks = np.diff(busy), breaks
        self.intervals = np.diff(self.firsts)
        self.median = np.quantile(self.intervals, 0.5, method="lower") if len(breaks) else 0
        self.regular = np.abs(self.intervals - self.median) <= _REGULAR * self.median + 1
        self.confidence = (int(self.regular.sum()) + 1) / (len(self.intervals) + 2)

    def keep_a_period(self) -> bool:
        return (
            len(self.firsts) >= _LEAST_BURSTS
            and self.median >= _LEAST_BINS_IN_A_PERIOD
            and self.confidence >= _LEAST_CONFIDENCE
        )

    def are_compact(self) -> bool:
        """Whether the pauses within bursts are clearly shorter than those between them."""
        within = np.append(self._gaps, 0)
        within[self._breaks] = 0
        dips = np.maximum.reduceat(within, np.append(0, self._breaks + 1))
        return bool(np.median(dips) < _LONGEST_DIP * np.median(self._gaps[self._breaks]))

    def long_dips(self) -> Floats:
        """For each burst, the bins of those pauses within it that count as compute."""
        within = np.append(self._gaps - 1, 0)
        within[self._breaks] = 0
        within[within <= _LONGEST_DIP_BINS] = 0
        return np.add.reduceat(within, np.append(0, self._breaks + 1), dtype=float)

    def hold_most_bytes(self) -> bool:
        """A fast, small period such as that of a log must not stand for the whole job."""
        return bool(2 * self.sizes[:-1][self.regular].sum() >= self.sizes[:-1].sum())

    def regular_share(self) -> float:
        """The share of the time from the first burst to the last that regular intervals fill."""
        return float(self.intervals[self.regular].sum() / self.intervals.sum())


def _above_background(volumes: Floats, share: float = _BACKGROUND) -> Indices:
    ordered = np.sort(volumes)
    floor = ordered[np.searchsorted(np.cumsum(ordered), share * volumes.sum(), "right")]
    return np.flatnonzero(volumes >= floor * (1 - 1e-6))


def _autocorrelation_peaks(series: Floats) -> Iterator[tuple[float, float]]:
    """Each lag, in bins, at which the autocorrelation has a high peak, and that peak's height."""
    longest = len(series) / (_LEAST_BURSTS - 1.5)
    if longest < _LEAST_BINS_IN_A_PERIOD:
        return
    lags = np.exp(
        np.arange(np.log(_LEAST_BINS_IN_A_PERIOD - 1), np.log(longest), np.log(_LAG_STEP))
    )
    # By the Wiener-Khinchin theorem, from the power spectrum. The padding keeps it from wrapping.
    power = np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2
    products = np.fft.irfft(power)

    def blurred(lag: float, spread: float) -> float:
        near = np.arange(int(lag - 4 * spread) - 1, int(lag + 4 * spread) + 2)
        weights = np.exp(-(((near - lag) / spread) ** 2) / 2)
        return float(np.average(products[near], weights=weights))

    heights = [
        blurred(lag, _BLUR * lag) / (blurred(0, _BLUR * lag) * (1 - lag / len(series)) or 1)
        for lag in lags
    ]
    for index in range(1, len(lags) - 1):
        least = max(_LEAST_CORRELATION, _CHANCE * np.sqrt(lags[index] / len(series)))
        if heights[index] >= max(heights[index - 1], heights[index + 1], least):
            yield float(lags[index]), heights[index]


def _breaks_at(period: float, busy: Indices) -> Indices:
    """For each period, the longest pause near its end. The others are dips within a burst."""
    gaps = np.diff(busy)
    pauses = np.flatnonzero(gaps > 1)
    resumes = busy[pauses + 1]
    breaks = []
    start = busy[0]
    while (first := np.searchsorted(resumes, start + period / 2, "right")) < len(pauses):
        near = pauses[first : max(np.searchsorted(resumes, start + 1.5 * period), first + 1)]
        misfit = (busy[near + 1] - start) / period - 1
        pause = near[np.argmax(gaps[near] / (1 + 2 * misfit**2))]
        # What is left after the last burst began may be a dip within it.
        if start + (1 - 2 * _REGULAR) * period > busy[-1] or (
            busy[pause + 1] < start + (1 - _REGULAR) * period and start + period > busy[-1]
        ):
            break
        breaks.append(pause)
        start = busy[pause + 1]
    return np.array(breaks, dtype=np.intp)


def _periodic_bursts(volumes: Floats, busy: Indices) -> tuple[_Bursts, float] | None:
    """The bursts at the period that fits best, and the autocorrelation there."""
    series = np.zeros(busy[-1] + 1 - busy[0])
    series[busy - busy[0]] = np.sqrt(volumes[busy])  # So that no one large burst decides.
    fits = []
    for lag, height in _autocorrelation_peaks(series):
        bursts = _Bursts(volumes, busy, _breaks_at(lag, busy))
        is_near = abs(bursts.median - lag) <= _REGULAR * lag + 1
        if is_near and bursts.keep_a_period() and bursts.hold_most_bytes():
            height = min(height, 1)
            fits.append((height * bursts.regular_share(), bursts, height))
    fits = [fit for fit in fits if fit[1].are_compact()] or fits
    best = max((fit[0] for fit in fits), default=0)
    return next((fit[1:] for fit in fits if fit[0] >= _NEARLY_AS_GOOD * best), None)


def _breaks_at_long_pauses(busy: Indices) -> Indices:
    pauses = np.diff(busy) - 1
    return np.flatnonzero(pauses > _SHORT_PAUSE * _typical(pauses))


def _without_ends(volumes: Floats) -> Floats:
    """Leaves out start-up and final I/O, which no instance repeats."""
    busy = _above_background(np.sqrt(volumes))
    bursts = _Bursts(volumes, busy, _breaks_at_long_pauses(busy))
    volumes = volumes.copy()
    if len(bursts.firsts) > _LEAST_BURSTS:
        limit = _OUTLIER * bursts.sizes[1:-1].max()
        if bursts.sizes[0] > limit:
            volumes[: bursts.firsts[1] - 1] = 0
        if bursts.sizes[-1] > limit:
            volumes[bursts.firsts[-1] - 1 :] = 0
    return volumes


def _instance(activity: Activity, bursts: _Bursts, chosen: NDArray[np.bool_]) -> list[float]:
    """The mean length, compute time and volume of the intervals that are ``chosen``."""
    period = float(bursts.intervals[chosen].mean())
    if activity.blocked is None:
        idle = bursts.intervals - (bursts.lengths - bursts.long_dips())[:-1]
    else:
        idle = np.diff(np.append(0, np.cumsum(1 - activity.blocked))[bursts.firsts])
    compute = float(idle[chosen].mean())
    volume = float(bursts.sizes[:-1][chosen].mean())
    return [period * activity.bin_s, max(compute, 1) * activity.bin_s, volume]


def find_period(activity: Activity) -> Finding:
    volumes, width = activity.volumes, activity.bin_s
    if not volumes.sum() > 0:
        return Finding(NOT_ENOUGH_DATA, "no data was moved")
    if activity.blocked is not None and (blocked := activity.blocked.mean()) >= _ALWAYS_BLOCKED:
        duration = readable_time(len(volumes) * width)
        return Finding(NO_COMPUTE, f"some rank is in an I/O call for {blocked:.0%} of {duration}")
    repeated = _without_ends(volumes)
    finding = _judge(replace(activity, volumes=repeated))
    if left_out := volumes.sum() - repeated.sum():
        note = f"; {left_out / 1e9:.4g} GB at its start or end are left out"
        return replace(finding, reason=finding.reason + note)
    return finding


def _judge(activity: Activity) -> Finding:
    volumes, width = activity.volumes, activity.bin_s
    busy = _above_background(volumes)
    too_coarse = Finding(
        NOT_ENOUGH_DATA, f"bins of {readable_time(width)} are too coarse for its bursts"
    )
    # Pauses of one bin come and go as the bursts drift across the bins, which looks like a period.
    pauses = np.flatnonzero(np.diff(busy) > 1)
    if _typical(np.diff(busy) - 1) == 1 and len(set(np.diff(pauses))) > 1:
        return too_coarse
    louder = (_above_background(volumes, share) for share in _HEAVY_BACKGROUNDS)
    floor = volumes[busy].min()
    fits = (_periodic_bursts(volumes, bins) for bins in louder if volumes[bins].min() > 2 * floor)
    found = _periodic_bursts(volumes, busy)
    if not found or not found[0].are_compact():
        found = next((fit for fit in fits if fit and fit[0].are_compact()), found)
    if found:
        bursts, height = found
        period, compute, volume = _instance(activity, bursts, bursts.regular)
        reason = (
            f"the autocorrelation is {height:.2f} near {readable_time(period)}, and "
            f"{bursts.regular.sum()} of {len(bursts.intervals)} intervals between bursts are "
            f"within {_REGULAR:.0%} of that"
        )
        return Finding(PERIODIC, reason, bursts.confidence, period, compute, volume)

    bursts = _Bursts(volumes, busy, _breaks_at_long_pauses(busy))
    if (count := len(bursts.firsts)) < _LEAST_BURSTS:
        return Finding(
            NOT_ENOUGH_DATA,
            f"{counted(count, 'burst')} in {readable_time(len(volumes) * width)}, but a period "
            f"needs {_LEAST_BURSTS}",
        )
    if bursts.median < _LEAST_BINS_IN_A_PERIOD:
        return too_coarse
    _, compute, _ = _instance(activity, bursts, np.ones_like(bursts.regular))
    reason = f"its {count} bursts keep to no peak of the autocorrelation"
    return Finding(NOT_PERIODIC, reason, None, None, compute, float(bursts.sizes.mean()))
