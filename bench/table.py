"""The table of results, printed a row at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

UNIT_NS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
LAYOUT = "{:<46} {:<24} {:>10} {:>10} {:>7}  {}"


def show_time(ns: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(ns) >= scale:
            return f"{ns / scale:.2f} {unit}"
    return f"{ns:.1f} ns"


def show_size(size: float) -> str:
    for unit, scale in (("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.2f} B"


def show_rate(per_second: float) -> str:
    return f"{per_second / 1e6:.1f}M/s" if per_second >= 1e5 else f"{per_second / 1e3:.1f}k/s"


def show_share(share: float) -> str:
    return f"{share:.1%}"


def show_factor(factor: float) -> str:
    return f"{factor:.2f}x"


def show_error(share: float) -> str:
    return f"{share:+.1%}"


@dataclass(frozen=True)
class Row:
    """`met` is None for a figure that has no target, or none that can be judged."""

    title: str
    show: Callable[[float], str]
    figure: float
    peer: float | None = None
    target: str = ""
    met: bool | None = None


def print_heading() -> None:
    print("The peer is uftrace, unless a row names another.")
    print(LAYOUT.format("", "target", "nanospan", "peer", "ratio", "").rstrip())


def print_row(row: Row) -> None:
    peer = "-" if row.peer is None else row.show(row.peer)
    ratio = f"{abs(row.figure / row.peer):.3f}" if row.peer else "-"
    verdict = {True: "met", False: "MISSED", None: ""}[row.met]
    line = LAYOUT.format(row.title, row.target, row.show(row.figure), peer, ratio, verdict)
    print(line.rstrip(), flush=True)
