"""Builds the programs in tests/programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
HEADERS = ROOT / "include"

COMPILERS = {
    ".c": "gcc -O2 -g -pthread",
    ".cpp": "g++ -O2 -g -pthread",
    ".f90": "gfortran -g",
    ".rs": "rustc",
    ".go": "go build",
}


def require(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


def run_tool(*command, **options):
    require(command[0])
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def sanitizer_flags(binary):
    """What a program needs in order to link with this build: nothing, unless it is sanitized."""
    return "-fsanitize=address,undefined" * ("libasan" in run_tool("ldd", binary))


def symbol_addresses(program):
    rows = (line.split() for line in run_tool("nm", "--defined-only", program).splitlines())
    return {name: int(address, 16) for address, _, name in rows}


class Builder:
    """Builds each combination of sources and flags once."""

    def __init__(self, directory):
        self.directory = directory
        self.built = {}

    def __call__(self, sources, flags="", compiler=None, name=None):
        """The first three are lists of words. A compiler replaces the default and its flags."""
        key = (sources, flags, compiler, name)
        if key not in self.built:
            paths = [PROGRAMS / source for source in sources.split()]
            command = (compiler or COMPILERS[paths[0].suffix]).split()
            if "-fuse-ld=lld" in flags:
                require("ld.lld")
            folder = self.directory / str(len(os.listdir(self.directory)))
            folder.mkdir()
            output = folder / (name or paths[0].stem)
            environment = {"GOCACHE": str(self.directory / "go-cache"), **os.environ}
            environment["CPATH"] = str(HEADERS)  # Unlike -I, it suits every compiler.
            run_tool(*command, "-o", output, *paths, *flags.split(), cwd=folder, env=environment)
            self.built[key] = output
        return self.built[key]
