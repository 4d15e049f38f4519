"""Works out the counts of loops and blocks from callgrind's counts of instructions and jumps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from bench import callgrind


@dataclass
class Profile:
    """Of one object: how often each instruction ran, and each target's sources."""

    runs: Counter[int] = field(default_factory=Counter)
    arrivals: defaultdict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))


def parse_profile(lines: Iterable[str], path: str) -> Profile:
    profile = Profile()
    for kind, arc in callgrind.parse_arcs(lines):
        if not arc.source_object == arc.target_object == path:
            continue
        if kind == "runs":
            profile.runs[arc.source] += arc.count
        elif arc.source != arc.target:  # That is a `rep` prefix.
            profile.arrivals[arc.target][arc.source] += arc.count
    return profile


def addresses_of(block: Any) -> range:
    return range(block["address"], block["address"] + block["size"])


def count_block(block: Any, profile: Profile) -> int:
    """An instruction with a `rep` prefix counts each repeat, so the commonest count is taken."""
    counts = Counter(profile.runs[at] for at in addresses_of(block) if at in profile.runs)
    return min(counts, key=lambda count: (-counts[count], count), default=0)


def count_function(function: Any, profile: Profile) -> Iterator[tuple[str, int, int, int | None]]:
    """Yields the name, address, calls and iterations of each block and loop."""
    blocks = function["basic_blocks"]
    counts = {block["name"]: count_block(block, profile) for block in blocks}
    loop_at = {at: block["loop"] or "" for block in blocks for at in addresses_of(block)}
    calls = {call["address"] for call in function["calls"] if not call["tail"]}
    entries: Counter[str] = Counter()
    for block in blocks:
        yield block["name"], block["address"], counts[block["name"]], None
        if not block["loop"]:
            continue
        sources: Counter[str] = Counter()  # By the loop that control came from.
        for target in addresses_of(block)[:5]:  # It may start with an endbr64.
            for source, count in profile.arrivals.get(target, {}).items():
                if source in loop_at and source not in calls:
                    sources[loop_at[source]] += count
        before = "" if block is blocks[0] else loop_at.get(block["address"] - 1, "")
        sources[before] += counts[block["name"]] - sources.total()
        for source_loop, count in sources.items():
            loop = block["loop"]
            while loop and not f"{source_loop}.".startswith(f"{loop}."):
                entries[loop] += count
                loop = loop.rpartition(".")[0]
    for loop in function["loops"]:
        headers = (block for block in blocks if block["header"] and block["loop"] == loop["name"])
        iterations = sum(counts[block["name"]] for block in headers)
        yield loop["name"], loop["address"], entries[loop["name"]], iterations


@dataclass
class Comparison:
    """Of the loops and blocks that ran."""

    loops: int = 0
    blocks: int = 0
    skipped: int = 0
    differences: list[str] = field(default_factory=list)


def compare(listing: Any, report: Any, profile: Profile, kinds: tuple[str, ...]) -> Comparison:
    """`listing` is from `list --calls --loops --blocks`, and `kinds` are the names' starts."""
    ours = {
        (row["mangled_name"], row["address"]): (row["calls"], row.get("iterations"))
        for row in report["functions"]
    }
    skipped = {row["mangled_name"] for row in report["skipped"]}
    result = Comparison()
    for function in listing["functions"]:
        for part, address, calls, iterations in count_function(function, profile):
            name = f"{function['mangled_name']}:{part}"
            found = ours.get((name, address))
            if not part.startswith(kinds) or not (calls or found):
                continue
            if not found and {name, function["mangled_name"]} & skipped:
                result.skipped += 1
                continue
            result.loops += iterations is not None
            result.blocks += iterations is None
            if found != (calls, iterations):
                result.differences.append(f"{name}: {found}, callgrind {(calls, iterations)}")
    return result
