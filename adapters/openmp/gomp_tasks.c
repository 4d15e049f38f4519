/* libgomp's tasks. It copies a task's data, and writes into them, so they cannot carry anything of
 * ours. Instead each body is given a stub of its own. */
#include <stdbool.h>

#include "adapters/openmp/gomp.h"
#include "adapters/openmp/task_bodies.h"
#include "adapters/texts.h"

enum {
    WITHOUT_GROUP = 1 << 11 /* A flag of GOMP_taskloop. */
};

extern __attribute__((visibility("hidden"))) const char task_stubs[TASK_BODIES][TASK_STUB_SIZE];

/* A hash table, from which nothing is removed. */
static long bodies[TASK_BODIES];

void run_task(void *data, unsigned number);
void run_task(void *data, unsigned number)
{
    BEGIN_WORK("task");
    ((void (*)(void *))bodies[number])(data);
    END("task");
}

static long stub_of(long body)
{
    static bool is_full;
    unsigned home = (unsigned)((uint64_t)body * 0x9e3779b97f4a7c15 >> 32);
    for (unsigned tried = 0; tried < TASK_BODIES; tried++) {
        unsigned number = (home + tried) % TASK_BODIES;
        long known = __atomic_load_n(&bodies[number], __ATOMIC_ACQUIRE);
        if ((!known && __atomic_compare_exchange_n(&bodies[number], &known, body, false,
                                                   __ATOMIC_RELEASE, __ATOMIC_ACQUIRE)) ||
            known == body)
            return (long)task_stubs[number];
    }
    if (!__atomic_exchange_n(&is_full, true, __ATOMIC_RELAXED))
        nsp_send_note("only the tasks of the first %d task constructs to run have spans",
                      TASK_BODIES);
    return body;
}

GOMP_WRAP_LONG(task, 4, spawn_task(); a = stub_of(a), )

#define TASKLOOP(name)                                                                             \
    GOMP_WRAP_LONG(name, 5, a = stub_of(a); if (!(f & WITHOUT_GROUP))                              \
                                                BEGIN_WAIT("taskgroup_wait"),                      \
                                            if (!(f & WITHOUT_GROUP)) END("taskgroup_wait"))
TASKLOOP(taskloop)
TASKLOOP(taskloop_ull)

GOMP_WAIT(taskwait, "taskwait")
GOMP_WAIT(taskwait_depend, "taskwait")
GOMP_WAIT(taskgroup_end, "taskgroup_wait")
