"""Builds and launches MPI programs, on this host's shared memory and loopback alone."""

import os

from adapting import require_adapter
from building import require

IMPLEMENTATIONS = {"openmpi": "Open MPI", "mpich": "MPICH"}

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_IFACE": "lo",
    "MPIR_CVAR_POLLS_BEFORE_YIELD": "1",
    "UCX_TLS": "self,posix",
    "HWLOC_COMPONENTS": "-gl,-opencl",  # The first looks for X displays.
}


class Jobs:
    def __init__(self, implementation, nanospan, build):
        self.implementation, self.nanospan, self.builder = implementation, nanospan, build
        self.launcher = f"mpirun.{implementation}"
        # Open MPI's launchers race to create and remove the folder of their sessions.
        self.environment = {**os.environ, **ENVIRONMENT, "TMPDIR": str(nanospan.directory)}
        require(self.launcher)
        self.adapter = require_adapter(nanospan, implementation)

    def build(self, sources, flags="", name=None):
        compiler = "mpifort" if ".F90" in sources else "mpicc"
        sources = " ".join(f"mpi/{source}" for source in sources.split())
        return self.builder(sources, flags, f"{compiler}.{self.implementation} -O2 -g -w", name)

    def launch(self, *arguments):
        result = self.nanospan.execute(self.launcher, *map(str, arguments), env=self.environment)
        assert result.returncode == 0, result.stderr
        return result

    def record(self, ranks, *command, options=""):
        """Writes the folder nanospan.data."""
        recorder = [self.nanospan.executable, "record", *options.split(), "--"]
        return self.launch("-n", ranks, *recorder, *command)

    def load(self, rank):
        trace = self.nanospan.load(f"nanospan.data/rank-{rank}")
        trace.check_sound()
        return trace

    def actions(self, rank):
        """The name and the data of each call and probe that has any, in the order of time."""
        return [
            (event["name"], {word["name"]: word["value"] for word in event["arguments"]})
            for event in self.nanospan.json("replay", f"nanospan.data/rank-{rank}")["events"]
            if event["kind"] in ("enter", "probe") and event.get("arguments")
        ]
