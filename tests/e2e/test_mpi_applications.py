"""Real applications give the same results, and send what Open MPI's own monitoring counts."""

import re
from collections import Counter
from pathlib import Path

import pytest
from building import require
from mpi_jobs import Jobs

MONITORING = "--mca pml ob1,monitoring --mca pml_monitoring_enable 2"
MONITORING += " --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename counted"

MELT = """
lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
thermo 10
run 40
"""


@pytest.fixture
def jobs(nanospan, build):
    return Jobs("openmpi", nanospan, build)


def check_counts(jobs, ranks):
    counted, sent, received = Counter(), Counter(), Counter()
    for rank in range(ranks):
        text = Path(jobs.nanospan.directory, f"counted.{rank}.prof").read_text()
        for to, size, messages in re.findall(
            r"^E\t\d+\t(\d+)\t(\d+) bytes\t(\d+) msgs", text, re.M
        ):
            counted.update({(rank, int(to), "bytes"): int(size), (rank, int(to)): int(messages)})
        for name, words in jobs.actions(rank):
            if words.get("to", -1) >= 0:
                pair = rank, words["to"]
                sent.update({(*pair, "bytes"): words["bytes"], pair: 1})
            elif name == "mpi:receive":
                pair = words["from"], rank
                received.update({(*pair, "bytes"): words["bytes"], pair: 1})
    assert counted and sent == received == counted
    report = jobs.nanospan.json("report", "--parallel")
    assert (report["unmatched_sends"], report["unmatched_receives"]) == (0, 0)
    assert {(p["from"], p["to"]): (p["messages"], p["bytes"]) for p in report["matrix"]} == {
        pair: (counted[pair], counted[(*pair, "bytes")]) for pair in counted if len(pair) == 2
    }


def test_lammps(jobs, tmp_path):
    require("lmp")
    (tmp_path / "melt").write_text(MELT)
    command = ["lmp", "-in", "melt", "-log", "none"]
    recorder = [jobs.nanospan.executable, "record", "--auto", "--"]
    native = jobs.launch("-n", 3, *command)
    traced = jobs.launch(*MONITORING.split(), "-n", 3, *recorder, *command)
    steps = [re.search(r"Step .*\n( +\d.*\n){5}", run.stdout)[0] for run in (native, traced)]
    assert steps[0] == steps[1]
    check_counts(jobs, 3)
    assert "LAMMPS_NS::CommBrick::forward_comm" in jobs.load(0).callers("MPI_Send")
