"""A profile as text, as HTML and as a Chrome trace. The first two show the same rows."""

import os
import textwrap
from typing import TYPE_CHECKING, Any

from ndres import _html
from ndres._formats import (
    Number,
    format_bytes,
    format_count,
    format_line,
    format_seconds,
    text_table,
)
from ndres._reasons import format_ending, format_loop, list_operations

if TYPE_CHECKING:
    from ndres._profile import Break, Event, Profile, Total

MOST_ROWS = 40
MOST_LINES = 5  # for one reason
WIDEST_OPERATIONS = 60  # in text

MEASURES = "calls", "time", "fastest", "bytes", "bandwidth"

# What the headline counts.
NOUNS = {
    "kernel": "kernel",
    "blas": "BLAS call",
    "routine": "NumPy routine",
    "compile": "compile",
    "upload": "upload",
    "download": "download",
    "fallback": "fallback",
}


def _short(line: str | None) -> str | None:
    return line and format_line(line, short=True)


def _headline(profile: "Profile", totals: list["Total"]) -> list[str]:
    facts = [f"{format_seconds(profile.seconds)} in all"]
    for kind, noun in NOUNS.items():
        if alike := [total for total in totals if total.kind == kind]:
            count = format_count(sum(total.calls for total in alike), noun)
            facts.append(f"{count} in {format_seconds(sum(total.seconds for total in alike))}")
    return facts if totals else [*facts, "nothing ran (a result that nothing keeps is dropped)"]


def _longest(totals: list["Total"]) -> tuple[list["Total"], str]:
    """The rows to show, in their order, and a note on the rest."""
    places = sorted(range(len(totals)), key=lambda place: -totals[place].seconds)
    shown = [totals[place] for place in sorted(places[:MOST_ROWS])]
    if not (rest := places[MOST_ROWS:]):
        return shown, ""
    seconds = format_seconds(sum(totals[place].seconds for place in rest))
    return shown, f"and {format_count(len(rest), 'more row')} of .totals, which took {seconds}"


def _measures(total: "Total") -> list[object]:
    nbytes = total.bytes_read + total.bytes_written
    return [
        total.calls,
        format_seconds(total.seconds),
        format_seconds(total.least_seconds) if total.calls > 1 else None,
        format_bytes(nbytes) if nbytes else None,
        Number(f"{total.bandwidth / 1e9:,.2f} GB/s") if nbytes else None,
    ]


def _device(total: "Total", totals: list["Total"]) -> str | None:
    """None if all ran on cpu."""
    return total.device if any(other.device != "cpu" for other in totals) else None


def _place(found: "Break") -> str:
    import linecache

    text = format_count(found.kernels, "kernel")
    if found.function:
        text += f" in {found.function}()"
    if found.line:
        path, _, number = found.line.rpartition(":")
        code = linecache.getline(path, int(number)).strip()
        text += f" at {_short(found.line)}" + (f": {code}" if code else "")
    return text


def _reasons(profile: "Profile") -> list[tuple[str, str, list[str]]]:
    """Each reason, its explanation and its places."""
    by_reason: dict[str, list[Break]] = {}
    for found in profile.breaks:
        by_reason.setdefault(found.reason, []).append(found)
    reasons = []
    for reason, alike in by_reason.items():
        places = [_place(found) for found in alike[:MOST_LINES]]
        if len(alike) > MOST_LINES:
            places.append(f"and at {format_count(len(alike) - MOST_LINES, 'more line')}")
        reasons.append((reason, alike[0].explanation, places))
    return reasons


def as_text(profile: "Profile") -> str:
    totals = profile.totals
    shown, rest = _longest(totals)
    header = "kind", "device", *MEASURES, "over", "operations", "ended by", "run at"
    rows: list[list[object]] = []
    for total in shown:
        first, *more = textwrap.wrap(list_operations(total.operations), WIDEST_OPERATIONS) or [""]
        loop, ending = (
            format_loop(total.shape, total.dtype),
            format_ending(total.reason, total.before),
        )
        start = [total.kind, _device(total, totals), *_measures(total), loop]
        rows.append([*start, first or None, ending, _short(total.line)])
        rows += [[*[None] * len(start), line, None, None] for line in more]
    parts = ["Profile: " + ", ".join(_headline(profile, totals))]
    parts.append("\n".join(filter(None, [text_table(header, rows), rest])))
    if reasons := _reasons(profile):
        lines = ["Why fusion ended"]
        for reason, explanation, places in reasons:
            lines += textwrap.wrap(
                f"{reason}: {explanation}", 100, initial_indent="  ", subsequent_indent="    "
            )
            lines += [f"    - {place}" for place in places]
        parts.append("\n".join(lines))
    return "\n\n".join(filter(None, parts))


def as_html(profile: "Profile") -> str:
    totals = profile.totals
    shown, rest = _longest(totals)
    whole = sum(total.seconds for total in totals)
    rows = []
    for total in shown:
        # Long texts share cells that wrap, so that the table fits a narrow window.
        where = _device(total, totals), format_loop(total.shape, total.dtype), _short(total.line)
        what = list_operations(total.operations), _html.note(" · ".join(filter(None, where)))
        ending = format_ending(total.reason, total.before)
        cells = _html.wrapped(*what), ending and _html.wrapped(ending), *_measures(total)
        rows.append([total.kind, *cells, _html.bar(total.seconds, whole)])
    body = [_html.table(["kind", "operations", "ended by", *MEASURES, ""], rows)]
    if rest:
        body.append(_html.note(rest))
    for reason, explanation, places in _reasons(profile):
        summary = _html.join(_html.tag("b", reason), f": {explanation}")
        body.append(_html.details(summary, _html.tag("pre", "\n".join(places))))
    return _html.page(_html.card("Profile", _headline(profile, totals), *body))


def _trace_event(event: "Event", process: int) -> dict[str, Any]:
    details = event._asdict() | {"bandwidth": event.bandwidth}
    for field in "kind", "start", "duration", "thread":
        del details[field]
    operations = list_operations(event.operations)
    return {
        "name": operations if event.reason else f"{event.kind} {operations}".strip(),
        "cat": event.kind,
        "ph": "X",
        "ts": event.start * 1e6,
        "dur": event.duration * 1e6,
        "pid": process,
        "tid": event.thread,
        "args": {field: value for field, value in details.items() if value is not None},
    }


def as_trace(profile: "Profile") -> dict[str, Any]:
    process = os.getpid()
    name = {"name": "process_name", "ph": "M", "pid": process, "args": {"name": "ndres"}}
    events = sorted(profile.events, key=lambda event: (event.start, -event.duration))
    return {
        "traceEvents": [name, *(_trace_event(event, process) for event in events)],
        "otherData": {"dropped_events": profile.dropped},
    }
