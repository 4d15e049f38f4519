"""The names of the functions that compilers make of OpenMP's regions and tasks."""

import re

import pytest
from building import PROGRAMS


def bodies_in_source():
    """The function and the line of each pragma that makes one."""
    function = None
    for number, line in enumerate((PROGRAMS / "openmp.c").read_text().splitlines(), 1):
        if found := re.match(r"TRACED \w+ (\w+)\(", line):
            function = found[1]
        if re.match(r"#pragma omp (parallel|task|taskloop|teams)\b", line):
            yield function, number


def listed_bodies(nanospan, program):
    names = [row["name"] for row in nanospan.json("list", program)["functions"]]
    return sorted(name for name in names if re.search(r":omp_(line_)?\d+$", name))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fno-pie -no-pie -fno-plt"])
def test_a_body_is_named_after_its_function_and_line(build, nanospan, compiler, flags):
    program = build("openmp.c", f"-g -fopenmp {flags}", compiler)
    expected = sorted(f"{function}:omp_line_{line}" for function, line in bodies_in_source())
    assert listed_bodies(nanospan, program) == expected


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_bodies_are_found_in_a_stripped_program(build, nanospan, compiler):
    names = listed_bodies(nanospan, build("openmp.c", "-O2 -s -rdynamic -fopenmp", compiler))
    assert [name.split(":")[0] for name in names] == sorted(name for name, _ in bodies_in_source())
    assert len(set(names)) == len(names)


def test_either_name_selects_a_body(build, nanospan):
    program = build("openmp.c", "-fopenmp")
    name = next(f"regions:omp_line_{line}" for f, line in bodies_in_source() if f == "regions")
    for glob in name, "regions._omp_fn.*":
        nanospan.record(program, "regions", options=f"-f {glob}").check_calls({name: 15, "work": 0})
