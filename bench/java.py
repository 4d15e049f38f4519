"""Sampling Java, beside perf. perf is given nanospan's agent, since Debian packages none."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from bench.generated_code import our_lines, perf_lines, perf_record, share
from bench.lab import ROOT, Command, Failure, Lab, Run
from bench.session import Session
from bench.table import Row, show_error, show_share, show_time
from bench.together import added_shares, pinned

PROGRAMS = ROOT / "tests/programs/java"
CLASSES = 600
TIMER = ("perf", "record", "-N", "-q", "-e", "cpu-clock", "-F", "999")
COPIES = ("--call-graph", "dwarf,63488", "-m", "4M", "-z")  # As large as the recorder's.

# Generics, lambdas, overloads and inner classes keep all of the compiler's phases busy.
SOURCE = """package generated;
import java.util.*;
import java.util.function.*;
import java.util.stream.*;
public class C@<T extends Comparable<T>> implements Iterable<T> {
    enum Kind { SMALL, MEDIUM, LARGE }
    private final Map<Kind, List<T>> groups = new EnumMap<>(Kind.class);
    public Iterator<T> iterator() {
        return groups.values().stream().flatMap(List::stream).sorted().iterator();
    }
    <R> Map<String, Set<R>> index(Function<? super T, R> key) {
        return StreamSupport.stream(spliterator(), false).filter(Objects::nonNull).collect(
            Collectors.groupingBy(x -> "k" + x.hashCode() % @, TreeMap::new,
                Collectors.mapping(key, Collectors.toSet())));
    }
    String describe(Kind kind, C#<T> other) throws Exception {
        try (var reader = new java.io.StringReader(kind + ":" + other.index(Object::toString))) {
            switch (kind) {
                case SMALL: return new Object() { String name() { return "c@"; } }.name();
                default: return String.format("%d %s", reader.read(), Optional.of(other).get());
            }
        }
    }
}
"""


def agent_option(lab: Lab) -> str:
    agent = lab.nanospan.parents[1] / "lib/nanospan/libnanospan-jvm.so"
    if not shutil.which("javac") or not agent.exists():
        raise Failure("there is no JDK, or the agent was not built")
    return f"-agentpath:{agent}=dir={lab.scratch}"


def perf(lab: Lab, *arguments: str | Path) -> str:
    return lab.run(["perf", "--buildid-dir", lab.scratch / "cache", *arguments]).stdout.decode()


def perf_inject(lab: Lab) -> None:
    perf(lab, "inject", "--jit", "-i", "perf.data", "-o", "jit.data")


def overhead_rows(session: Session, tool: str, *arguments: str) -> Iterator[Row]:
    """In CPU time. The peer is the least that any sampler with right lines can cost: the JVM's
    options for those, and a timer that copies no stack."""
    lab = session.lab

    def timed(*options: str) -> Command:
        """On one CPU the JVM would choose another collector."""
        given = (f"-XX:ActiveProcessorCount={len(os.sched_getaffinity(0))}", *options)
        command = [tool, *("-J" * (tool != "java") + option for option in given), *arguments]
        return ["bash", "-c", 'TIMEFORMAT="user %U\nsystem %S"; time "$@"', "bash", *command]

    def cpu_ns(run: Run) -> float:
        return 1e9 * (run.printed("user") + run.printed("system"))

    with_lines = pinned(timed("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"))
    commands = [pinned(timed()), lab.record_command(pinned(timed()), "--sample"), with_lines]
    if session.has_perf():
        commands.append([*TIMER, "-o", "timer.data", "--", *with_lines])
        commands.append([*TIMER, *COPIES, "-o", "copies.data", "--", *with_lines])
    cost, of_lines, *peer = added_shares(session, commands, cpu_ns)
    title = "  added to its CPU time (peer: a bare timer)"
    yield Row(title, show_error, cost, peer[0] if peer else None, "< 3%", cost < 0.03)
    yield Row("    by the options for lines alone", show_error, of_lines)
    if peer:
        yield Row("    by those, the timer and the copies of stacks", show_error, peer[1])
    sampled = lab.record(timed(), "--sample")
    share_of_recorder = sampled.cpu_ns / cpu_ns(sampled) - 1
    yield Row("  the recorder's CPU time, beside it", show_share, share_of_recorder)


def measure_hot_line(session: Session) -> Iterator[Row]:
    lab = session.lab
    agent = agent_option(lab)
    lab.run(["javac", "-d", "classes", *PROGRAMS.glob("*/*.java")])
    source = (PROGRAMS / "hot/Mixer.java").read_text()
    hot = f"Mixer.java:{len(source[: source.index('// HOT')].splitlines())}"
    program = "-cp", "classes", "hot.Main", "2000"
    lab.record(["java", *program], "--sample")
    ours, peer = share(our_lines(lab), hot), None
    if session.has_perf():
        perf_record(lab, ["java", agent, *program])
        peer = share(perf_lines(lab), hot)
    yield Row("Java, on the hot line (peer: perf)", show_share, ours, peer, ">= 80%", ours >= 0.8)
    yield from overhead_rows(session, "java", "-cp", "classes", "hot.Main", "--rounds", "18000")


def compile_command(session: Session) -> list[str]:
    folder = session.lab.scratch / "generated"
    folder.mkdir(exist_ok=True)
    count = session.size(CLASSES)
    for number in range(count):
        text = SOURCE.replace("@", str(number + 1)).replace("#", str((number + 1) % count + 1))
        (folder / f"C{number + 1}.java").write_text(text)
    return ["javac", "-d", "classes", *(f"generated/C{n + 1}.java" for n in range(count))]


def measure_javac(session: Session) -> Iterator[Row]:
    lab = session.lab
    agent, javac = agent_option(lab), compile_command(session)
    waits = []
    for _ in range(session.rounds):
        stamped = ["sh", "-c", '"$@" && date +%s%N', "sh", *javac]
        ended = int(lab.run(lab.record_command(stamped, "--sample")).stdout)
        lab.run([lab.nanospan, "report", "--by", "line", lab.trace])
        waits.append(time.time_ns() - ended)
    info = lab.view("info")
    whole, wait = 1 - info["truncated_stacks"] / info["samples"], min(waits)
    peer_whole = peer_wait = None
    if session.has_perf():
        perf_record(lab, [javac[0], f"-J{agent}", *javac[1:]], "-g")
        start = time.time_ns()
        perf_inject(lab)
        perf(lab, "report", "-i", "jit.data", "--stdio")
        peer_wait = time.time_ns() - start
        stacks = perf(lab, "script", "-i", "jit.data", "-F", "tid,ip,sym").strip().split("\n\n")
        roots = re.compile(r"start_thread|thread_native_entry|JavaMain")
        peer_whole = sum(bool(roots.search(stack)) for stack in stacks) / len(stacks)
    yield Row(
        "javac, whole stacks (peer: perf)", show_share, whole, peer_whole, ">= 95%", whole >= 0.95
    )
    met = wait <= max(0.35e9, (peer_wait or 0) / 20)
    yield Row("  its end to a report by line", show_time, wait, peer_wait, "<= 0.35 s or 1/20", met)
    yield from overhead_rows(session, *javac)
