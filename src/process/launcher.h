/* What mpirun, Hydra or Slurm has told this process of its place in a job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct nsp_launcher {
    uint32_t rank, size; /* The size is 0 if it is unknown. */
    char job[17];        /* The same for all ranks of one launch, in hex. */
    bool kills_at_once;  /* If one rank fails, it sends SIGKILL to the process groups of all. */
};

/* False if none of them started it. */
bool nsp_launcher_read(struct nsp_launcher *launcher);
