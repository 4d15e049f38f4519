"""Checks nanospan on real programs: same output, callgrind's counts of calls, loops, blocks and
instructions, and coverage."""

from __future__ import annotations

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from bench import callgrind, insides
from bench.executable import Executable
from bench.lab import REAL_PROGRAMS, Command, Failure, Lab, create_parser, open_lab

LEAST_COVERAGE = 0.995
LISTED = 10


class Findings:
    """Prints the checks of one program, and remembers whether all passed."""

    def __init__(self, verbose: bool) -> None:
        self.passed = True
        self._verbose = verbose

    def check(self, passed: bool, text: str) -> None:
        self.passed &= passed
        print(f"  {'ok' if passed else 'FAILED':6}  {text}")

    def note(self, text: str) -> None:
        print(f"{'':12}{text}")

    def list(self, lines: list[str]) -> None:
        shown = lines if self._verbose else lines[:LISTED]
        for line in shown:
            self.note(line)
        if len(shown) < len(lines):
            self.note(f"and {len(lines) - len(shown):,} more (--verbose)")


def check_counts(
    findings: Findings, report: Any, counts: callgrind.Counts, executable: Executable
) -> None:
    ours = Counter({row["address"]: row["calls"] for row in report["functions"]})
    skipped = {row["mangled_name"] for row in report["skipped"]}
    untraced = {at for at in counts.calls if at not in ours and skipped & executable.aliases(at)}
    # Valgrind drops a symbol that has no size, and then sees only a real call within .text.
    unseen = {at for at in ours if at in executable.unsized and at not in counts.calls}
    compared = sorted((ours.keys() | counts.calls.keys()) - untraced - unseen)
    differences = [
        f"{executable.name(at)} at {at:#x}: {ours[at]:,}, callgrind {counts.calls[at]:,}"
        for at in compared
        if ours[at] != counts.calls[at]
    ]
    findings.check(
        bool(compared) and not differences,
        f"{len(compared) - len(differences):,} of {len(compared):,} functions that ran have "
        f"callgrind's count ({ours.total():,} calls)",
    )
    findings.list(differences)
    for reason, count in sorted(counts.set_aside.items()):
        findings.note(f"taken off callgrind's counts: {count:,} {reason}")
    for why, starts, calls in (
        ("callgrind ignores symbols that have no size", unseen, ours),
        ("nanospan skipped them", untraced, counts.calls),
    ):
        if starts:
            findings.note(f"not compared, since {why}:")
            findings.list([f"  {executable.name(at)}: {calls[at]:,}" for at in sorted(starts)])


def check_coverage(findings: Findings, report: Any, traced: int, executable: Executable) -> None:
    listed = traced + len(report["skipped"])
    symbols = executable.count_functions()
    share = traced / max(listed, symbols)
    findings.check(share >= LEAST_COVERAGE, f"{share:.2%} of the functions are traced ({traced:,})")
    findings.check(
        listed >= symbols, f"{listed:,} are traced or listed as skipped; readelf finds {symbols:,}"
    )
    for reason, count in Counter(row["reason"] for row in report["skipped"]).most_common():
        findings.note(f"{count:,} skipped: {reason}")
        findings.list(
            [f"  {row['name']}"[:100] for row in report["skipped"] if row["reason"] == reason]
        )


def check_insides(findings: Findings, lab: Lab, command: Command, executable: Executable) -> None:
    """Needs the file that callgrind.count_calls has left."""
    with callgrind.output_of(lab).open(errors="replace") as lines:
        profile = insides.parse_profile(lines, str(Path(command[0]).resolve()))
    listing = json.loads(
        lab.run(
            [lab.nanospan, "list", "--calls", "--loops", "--blocks", "--json", command[0]]
        ).stdout
    )
    listing["functions"] = [
        row for row in listing["functions"] if row["address"] not in executable.unsized
    ]
    native = lab.run(command)
    for options, kinds in (["--loops", "*"], ("loop",)), (["--blocks", "*"], ("bb",)):
        traced = lab.record(command, "--profile", *options)
        result = insides.compare(listing, lab.view("report"), profile, kinds)
        compared = result.loops + result.blocks
        findings.check(
            bool(compared) and not result.differences and traced.stdout == native.stdout,
            f"{compared - len(result.differences):,} of {compared:,} {options[0][2:]} that ran "
            f"have callgrind's counts, and {result.skipped:,} more are listed as skipped",
        )
        findings.list(result.differences)


def check_instructions(findings: Findings, lab: Lab, command: Command) -> None:
    """Needs the file that callgrind.count_calls has left."""
    path = Path(command[0]).resolve()
    with callgrind.output_of(lab).open(errors="replace") as lines:
        theirs = callgrind.count_instructions(lines, str(path))
    lab.record(command, "--instructions")
    listing = lab.view("annotate", "*")
    ours: Counter[int] = Counter()
    for function in (row for row in listing["functions"] if row["module"] == path.name):
        for row in function["code"]:
            ours[row["address"]] += row["self_instructions"]
            if row["mnemonic"].startswith("rep") and "ret" not in row["mnemonic"]:
                del theirs[row["address"]]
    differences = [
        f"{at:#x}: {ours[at]:,}, callgrind {runs:,}"
        for at, runs in sorted(theirs.items())
        if ours[at] != runs
    ]
    findings.check(
        bool(theirs) and not differences,
        f"{len(theirs) - len(differences):,} of {len(theirs):,} instructions have callgrind's "
        f"count in an instruction trace ({theirs.total():,} runs)",
    )
    findings.list(differences)


def verify(lab: Lab, name: str, findings: Findings) -> None:
    command = lab.workload(name)
    executable = Executable(lab, Path(command[0]))
    native, traced = lab.run(command), lab.record(command)
    findings.check(traced.stdout == native.stdout, "the output equals the untraced run's")

    emulated, counts = callgrind.count_calls(lab, command, executable)
    if emulated.stdout != native.stdout:
        raise Failure("the output differs under callgrind, so its counts prove nothing")
    report = lab.view("report")
    check_counts(findings, report, counts, executable)
    check_coverage(findings, report, lab.view("info")["modules"][0]["functions_traced"], executable)
    check_insides(findings, lab, command, executable)
    check_instructions(findings, lab, command)


def main() -> int:
    parser = create_parser(__doc__, REAL_PROGRAMS)
    parser.add_argument("--verbose", action="store_true", help="do not shorten lists")
    options = parser.parse_args()
    findings = Findings(options.verbose)
    with open_lab(options) as lab:
        for name in options.names:
            print(name, flush=True)
            try:
                verify(lab, name, findings)
            except Failure as failure:
                findings.check(False, str(failure))
    return 0 if findings.passed else 1


if __name__ == "__main__":
    sys.exit(main())
