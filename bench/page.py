"""How long `html` takes to write its page, how large that is, and how fast Chromium draws it."""

from __future__ import annotations

import importlib.util
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.lab import ROOT, Command, Failure
from bench.session import Session
from bench.table import Row, show_size, show_time

# The workload's argument and record's options, for about 110M calls.
PROGRAMS = {"sqlite": (140_000, ()), "llvm": (140, ("--lib", "libLLVM*"))}

# Zooms in and out for 120 frames, and gives the time of each in milliseconds.
ZOOM = """(async () => {
    const surface = document.querySelector('.surface'), times = [];
    const { left, top, width } = surface.getBoundingClientRect();
    const press = key => surface.dispatchEvent(new KeyboardEvent('keydown', { key }));
    const turn = deltaY => surface.dispatchEvent(new WheelEvent('wheel',
        { deltaY, ctrlKey: true, clientX: left + 0.8 * width, clientY: top + 100 }));
    for (let i = 0, last = await new Promise(requestAnimationFrame); i < 120; i++) {
        if (location.hash.startsWith('#timeline')) turn(i < 60 ? -10 : 10);
        else if (i % 24 == 0) [...Array(5).fill('ArrowDown'), 'Enter'].forEach(press);
        else if (i % 24 == 12) press('Escape');
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
    }
    return times;
})()"""


def load_driver() -> Any:
    path = ROOT / "tests/e2e/browser.py"
    spec = importlib.util.spec_from_file_location("browser", path)
    assert spec and spec.loader
    driver = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(driver)
    if not driver.find_chromium():
        raise Failure("chromium is not installed")
    return driver


def measure_drawing(title: str, page: Path, rounds: int) -> Iterator[Row]:
    with load_driver().Browser() as browser:

        def first_view_ns() -> float:
            browser.open(page)
            return 1e6 * float(
                browser.evaluate("performance.getEntriesByName('drawn')[0].startTime")
            )

        drawn = min(first_view_ns() for _ in range(rounds))
        yield Row(f"{title}: first view", show_time, drawn, target="under 1 s", met=drawn < 1e9)
        for tab in "flame", "timeline":
            browser.go(tab)
            runs = [[1e6 * ms for ms in browser.evaluate(ZOOM)] for _ in range(rounds)]
            frames = min(runs, key=sum)
            yield Row(f"{title}: {tab} zoom, median frame", show_time, statistics.median(frames))
            yield Row(f"{title}: {tab} zoom, slowest frame", show_time, max(frames))


def measure_page(name: str, session: Session) -> Iterator[Row]:
    lab, (size, options) = session.lab, PROGRAMS[name]
    lab.record(lab.workload(name, session.size(size)), *options)
    title, page = f"{name}, {lab.view('info')['calls'] / 1e6:.0f}M calls", lab.scratch / "page.html"
    command: Command = [lab.nanospan, "html", lab.trace, "-o", page]
    runs = [lab.run(command) for _ in range(min(session.rounds, 3))]
    wall, length = min(run.wall_ns for run in runs), page.stat().st_size
    yield Row(f"{title}: html", show_time, wall, target="under 3 s", met=wall < 3e9)
    yield Row(f"{title}: its CPU time", show_time, min(run.cpu_ns for run in runs))
    yield Row(f"{title}: size", show_size, length, target="under 10 MB", met=length < 1e7)
    if name == "sqlite":
        with_txn = [lab.run([*command, "--txn", "sqlite3_step"]) for _ in runs]
        cpu = min(run.cpu_ns for run in with_txn)
        yield Row(
            f"{title}: CPU time with --txn", show_time, cpu, target="under 3 s", met=cpu < 3e9
        )
    yield from measure_drawing(title, page, min(session.rounds, 3))
