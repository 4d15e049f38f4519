#include "process/launcher.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/map.h"
#include "process/procfs.h"

/* Innermost first: mpirun may run inside an allocation, whose variables its ranks inherit. */
static const struct {
    const char *rank, *size;
} conventions[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

/* Each is the same on all hosts of a launch, where it is set. */
static const char *const job_variables[] = {
    "OMPI_MCA_orte_precondition_transports",
    "PMIX_NAMESPACE",
    "PMI_JOBID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_RESTART_COUNT",
};

static bool read_number(const char *variable, uint32_t *number)
{
    const char *text = getenv(variable);
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (!digits || digits > 9 || text[digits])
        return false;
    *number = (uint32_t)strtoul(text, NULL, 10);
    return true;
}

/* Hydra names no job, but tells its proxy on each host the port of its mpiexec. 0 if no ancestor is
 * such a proxy. */
static uint64_t find_hydra(void)
{
    struct nsp_task_status status;
    for (pid_t pid = getppid(); pid > 1 && nsp_task_status_read(pid, &status);
         pid = status.parent) {
        size_t size = 0;
        NSP_AUTO_FREE char *line = nsp_proc_read(pid, "cmdline", &size);
        for (size_t at = 0; line && at < size; at += strlen(line + at) + 1)
            if (!strcmp(line + at, "--control-port") && at + sizeof "--control-port" < size)
                return nsp_map_key_of(line + at + sizeof "--control-port");
    }
    return 0;
}

static uint64_t identify_job(uint64_t job)
{
    for (size_t i = 0; i < NSP_LENGTH(job_variables); i++) {
        const char *value = getenv(job_variables[i]);
        job = job * 3 + (value ? nsp_map_key_of(value) : 0);
    }
    return job;
}

bool nsp_launcher_read(struct nsp_launcher *launcher)
{
    for (size_t i = 0; i < NSP_LENGTH(conventions); i++) {
        *launcher = (struct nsp_launcher){0};
        if (!read_number(conventions[i].rank, &launcher->rank))
            continue;
        if (!read_number(conventions[i].size, &launcher->size) || launcher->size <= launcher->rank)
            launcher->size = 0;
        /* Slurm gives a batch script and an interactive shell a task number too. */
        if (i == NSP_LENGTH(conventions) - 1 && launcher->size < 2)
            return false;
        uint64_t hydra = getenv("PMI_RANK") ? find_hydra() : 0;
        launcher->kills_at_once = hydra;
        snprintf(launcher->job, sizeof launcher->job, "%016" PRIx64,
                 identify_job(launcher->size + hydra));
        return true;
    }
    return false;
}
