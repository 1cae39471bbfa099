"""nd.profile: what ran in a block, how long it took, and why it was not fused further.

A profile holds names and numbers, and no array.
"""

import os
import struct
from collections import Counter
from operator import index
from types import TracebackType
from typing import Any, NamedTuple, Self

from ndres import _core, _profile_views
from ndres._reasons import REASONS

__all__ = ["Profile", "profile"]

# The structs `totals` and `timing` of csrc/python/profile.c.
_TOTALS = struct.Struct("5qd")
_TIMING = struct.Struct("7q")


class Event(NamedTuple):
    """One thing that ran."""

    kind: str  # "kernel", "blas", "routine", "compile", "upload", "download" or "fallback"
    operations: tuple[str, ...]
    device: str
    shape: tuple[int, ...] | None  # that it looped over
    dtype: str | None  # of its last result
    bytes_read: int
    bytes_written: int
    reason: str | None  # why it took in no more work
    before: str | None  # the operation that could not join it
    trigger: str | None  # why it ran when it did
    line: str | None  # "file:line" of the program at that time
    function: str | None  # of ndres, which that line had called
    source: str | None  # that a compile built
    start: float  # seconds into the profile
    duration: float
    seconds: float  # the duration, less that of the events inside this one
    thread: int

    @property
    def bandwidth(self) -> float:
        """Bytes read and written in a second."""
        return (self.bytes_read + self.bytes_written) / max(self.seconds, 1e-9)


class Total(NamedTuple):
    """All events that are alike but for their times. Bytes and seconds are sums."""

    kind: str
    operations: tuple[str, ...]
    device: str
    shape: tuple[int, ...] | None
    dtype: str | None
    bytes_read: int
    bytes_written: int
    reason: str | None
    before: str | None
    trigger: str | None
    line: str | None
    function: str | None
    source: str | None
    calls: int
    seconds: float
    least_seconds: float
    bandwidth: float  # of the fastest


class Break(NamedTuple):
    """One reason for which fusion ended, at one line."""

    reason: str
    line: str | None
    function: str | None
    kernels: int  # that it ended, or caused to run
    explanation: str


class Profile:
    """What ran inside a `with nd.profile()` block. Print it, show it in a notebook, or save it."""

    def __init__(self, *, all_threads: bool = False, max_events: int = 10_000) -> None:
        if index(max_events) < 0:
            raise ValueError("max_events cannot be negative")
        self._options = min(index(max_events), 2**62), bool(all_threads)
        self._recorder: _core._Recorder | None = None

    def __enter__(self) -> Self:
        if self._recorder is not None:
            raise RuntimeError("a profile records one block: call nd.profile() again")
        self._recorder = _core._Recorder(*self._options)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._recorder is None:
            return
        try:
            if error is None or isinstance(error, Exception):  # Ctrl-C is not kept waiting
                self._recorder.flush()
        except Exception:
            if error is None:  # else the work stays pending, and fails again when it is read
                raise
        finally:
            self._recorder.stop()

    def _read(self) -> tuple[list[tuple[Any, int]], bytes, bytes, int, int]:
        return self._recorder.read() if self._recorder else ([], b"", b"", 0, 0)

    @property
    def seconds(self) -> float:
        """How long the block took, with the waits that profiling adds."""
        return self._read()[4] / 1e9

    @property
    def events(self) -> list[Event]:
        """The first `max_events` things that ran, in the order in which they ended."""
        groups, _, timings, _, _ = self._read()
        keys = {place: key for key, place in groups}
        return [
            Event._make((*_facts(keys[group], *sizes), start / 1e9, whole / 1e9, own / 1e9, thread))
            for group, start, whole, own, thread, *sizes in _TIMING.iter_unpack(timings)
        ]

    @property
    def kernels(self) -> list[Event]:
        """The events that are kernels."""
        return [event for event in self.events if event.kind == "kernel"]

    @property
    def dropped(self) -> int:
        """How many events came after `max_events`, and are only in `totals`."""
        _, _, timings, seen, _ = self._read()
        return seen - len(timings) // _TIMING.size

    @property
    def totals(self) -> list[Total]:
        """All events, with those that are alike summed up, in the order of their first run."""
        groups, sums, _, _, _ = self._read()
        totals = []
        for key, place in groups:
            calls, own, least, read, written, rate = _TOTALS.unpack_from(sums, place * _TOTALS.size)
            numbers = calls, own / 1e9, least / 1e9, rate * 1e9
            totals.append(Total._make((*_facts(key, read, written), *numbers)))
        return totals

    @property
    def counts(self) -> Counter[str]:
        """How many events there were of each kind."""
        counts: Counter[str] = Counter()
        for total in self.totals:
            counts[total.kind] += total.calls
        return counts

    @property
    def breaks(self) -> list[Break]:
        """Why fusion ended, and at which lines; the most frequent first."""
        counts: Counter[tuple[str, str | None, str | None]] = Counter()
        for total in self.totals:
            for reason in dict.fromkeys((total.reason, total.trigger)):
                if reason and reason not in ("end", "import"):
                    counts[reason, total.line, total.function] += total.calls
        return [Break(*key, count, REASONS[key[0]]) for key, count in counts.most_common()]

    def as_dict(self) -> dict[str, Any]:
        """The same as plain dicts and lists, for JSON or pandas."""
        return {
            "seconds": self.seconds,
            "dropped": self.dropped,
            "events": [event._asdict() | {"bandwidth": event.bandwidth} for event in self.events],
            "totals": [total._asdict() for total in self.totals],
            "breaks": [found._asdict() for found in self.breaks],
        }

    def chrome_trace(self) -> dict[str, Any]:
        """The events in the Trace Event Format, which Perfetto and chrome://tracing show."""
        return _profile_views.as_trace(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `chrome_trace()` to a JSON file."""
        import json

        text = json.dumps(self.chrome_trace())
        with open(os.fspath(path), "w", encoding="ascii") as file:
            file.write(text)

    def __repr__(self) -> str:
        return _profile_views.as_text(self)

    def _repr_html_(self) -> str:
        return _profile_views.as_html(self)


def _is_public(function: str) -> bool:
    """The adapters between NumPy and ndres have names that would tell a user nothing."""
    import ndres as nd

    modules = nd, nd.NDArray, nd.linalg, nd.fft, nd.random, nd.sparse, nd.special
    return not function.startswith("_") and any(function in vars(module) for module in modules)


def _facts(key: Any, bytes_read: int, bytes_written: int) -> tuple[Any, ...]:
    """The fields that Event and Total share."""
    (*what, _, _, reason, before), trigger, (line, function), source = key
    if function and not _is_public(function):
        function = None
    return *what, bytes_read, bytes_written, reason, before, trigger, line, function, source


def profile(*, all_threads: bool = False, max_events: int = 10_000) -> Profile:
    """`with nd.profile() as p:` records kernels, compiles, transfers and fallbacks, with their
    times and bytes, and why fusion ended.

    It sees what the calling thread runs, or with `all_threads` what any does. Events after the
    first `max_events` are only summed up. Work that the block records is run before it ends.
    """
    return Profile(all_threads=all_threads, max_events=max_events)
