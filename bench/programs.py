"""Runs Debian's programs untraced, and then with every function of every module traced. Checks that
they do the same, and prints a table in Markdown."""

from __future__ import annotations

import difflib
import hashlib
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.lab import Command, Failure, Lab, Run, create_parser, open_lab
from bench.table import show_size

SCRIPTS = Path(__file__).parent.resolve() / "program_scripts"
HANG_SECONDS = 600
SHOWN_DIFFERENCES = 20
# A script's output goes to stderr only if it fails, to be shown.
RUN_SCRIPT = 'sh -e "$0" >../output 2>&1 && cat ../output || { cat ../output >&2; exit 1; }'

# By the name of the script: the program, its languages and its workload.
PROGRAMS = {
    "python": ("Python", "C", "Its tests of ctypes, threads, signals, faults and processes"),
    "perl": ("Perl", "C", "Threads, regular expressions, `pod2man`"),
    "git": ("git", "C", "Commit, `gc`, clone, `fsck`, blame"),
    "postgres": ("PostgreSQL", "C", "`initdb`, `pgbench`, a parallel query"),
    "nginx": ("nginx", "C", "4,000 compressed requests from curl, half by proxy"),
    "bash": ("bash", "C", "Arrays, a trap, 200 pipelines"),
    "ruby": ("Ruby", "C", "Threads, fibers, exceptions, a stack overflow"),
    "ffmpeg": ("FFmpeg", "C, assembly", "Encode and decode H.264"),
    "r": ("R", "C, Fortran", "Decompose a matrix, `loess`"),
    "node": ("Node.js", "C++", "JSON, zlib, a worker, a stack overflow"),
    "clang": ("clang", "C++", "Compile and link at `-O2`"),
    "gdb": ("gdb", "C++", "Debug a program, with Python"),
    "java": ("OpenJDK", "C++", "`javac`, parallel streams, a stack overflow"),
    "ripgrep": ("ripgrep", "Rust", "Four searches, on two threads"),
    "ocaml": ("ocamlopt", "OCaml", "Compile four modules"),
    "shellcheck": ("ShellCheck", "Haskell", "Check three scripts"),
    "go": ("gofmt", "Go", "Format Go's parser; only the shell around it is traced"),
}
HEADINGS = (
    *("program", "language", "workload", "functions", "traced", "other code", "calls"),
    *("untraced CPU time", "wall time", "CPU time", "same result"),
)


@dataclass(frozen=True)
class Outcome:
    run: Run
    lines: list[str]  # The output, and a digest of each file left.


def script_command(name: str, folder: Path, **variables: Path) -> Command:
    """Runs a script in `folder`, with all its output on stdout and none of the user's settings."""
    settings = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": folder, **variables}
    environment = [f"{key}={value}" for key, value in settings.items()]
    shell = ["timeout", str(HANG_SECONDS), "sh", "-c", RUN_SCRIPT]
    return ["env", "-i", "-C", folder, *environment, *shell, SCRIPTS / f"{name}.sh"]


def run_workload(lab: Lab, name: str, options: list[str] | None) -> Outcome:
    """Records with these options, or runs untraced."""
    folder = lab.scratch / "work"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command = script_command(name, folder, INPUTS=lab.scratch / "inputs", SCRIPTS=SCRIPTS)
    run = lab.run(command) if options is None else lab.record(command, "--lib", "*", *options)
    digests = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path.relative_to(folder)}"
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    ]
    return Outcome(run, run.stdout.decode(errors="replace").splitlines() + digests)


def describe_trace(lab: Lab) -> list[str]:
    report = lab.view("report")
    traced = sum(module["functions_traced"] for module in lab.view("info")["modules"])
    functions = traced + len(report["skipped"])
    notes = "\n".join(notice["message"] for notice in report["notices"])
    other_code = sum(map(int, re.findall(r"^(\d+) bytes of the code section", notes, re.M)))
    return [
        f"{functions:,}",
        f"{traced / functions:.2%}",
        show_size(other_code) if other_code else "",
        f"{report['calls'] / 1e6:.0f}M",
    ]


def compare(lab: Lab, name: str, options: list[str], verbose: bool) -> bool:
    native, traced = run_workload(lab, name, None), run_workload(lab, name, options)
    same = native.lines == traced.lines
    print_row(
        *PROGRAMS[name],
        *describe_trace(lab),
        f"{native.run.cpu_ns / 1e9:.1f} s",
        f"{traced.run.wall_ns / native.run.wall_ns:.1f}x",
        f"{traced.run.cpu_ns / native.run.cpu_ns:.1f}x",
        "yes" if same else "**no**",
    )
    if verbose:
        print(traced.run.stdout.decode(errors="replace") + traced.run.stderr, file=sys.stderr)
    differences = difflib.unified_diff(
        native.lines, traced.lines, "untraced", "traced", lineterm=""
    )
    for line in list(differences)[:SHOWN_DIFFERENCES]:
        print(line, file=sys.stderr)
    return same


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = create_parser(__doc__, PROGRAMS)
    parser.add_argument("--verbose", action="store_true", help="show each traced run's output")
    parser.add_argument(
        "--record", type=shlex.split, default=[], metavar="OPTIONS", help="more options of record"
    )
    options = parser.parse_args()
    passed = True
    with open_lab(options) as lab:
        lab.scratch.chmod(0o755)  # The servers give up root.
        inputs = lab.scratch / "inputs"
        inputs.mkdir()
        lab.run(script_command("inputs", inputs, UNPACKED=lab.workloads))
        print_row(*HEADINGS)
        print("|---" * len(HEADINGS) + "|")
        for name in options.names:
            try:
                passed &= compare(lab, name, options.record, options.verbose)
            except Failure as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
