/* LLVM's OpenMP runtime, and Intel's, through their interface for tools. */
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/adapter.h"
#include "adapters/openmp/spans.h"

enum {
    /* Of OpenMP 5.1 and 5.2, which older headers lack. */
    BARRIER_IMPLICIT = 2,
    BARRIER_IMPLICIT_PARALLEL = 9,
    FIRST_SCHEDULE = 10,
    LAST_SCHEDULE = 13,
};

/* Regions */

/* An implicit task's datum has this if its thread started the region. The rest is where it did, and
 * from the last barrier on, the region's number. */
#define IS_PRIMARY (UINT64_C(1) << 63)
#define IS_JOINING (UINT64_C(1) << 62)
#define NO_REGION 1 /* The datum of an initial task, which is no address. */

static __thread const void *started_at;
static __thread bool has_joined; /* So its share has ended already. */

static void on_region_begin(ompt_data_t *task, const ompt_frame_t *frame, ompt_data_t *region,
                            unsigned wanted, int flags, const void *code)
{
    (void)task, (void)frame, (void)wanted, (void)flags;
    started_at = code;
    region->value = begin_region();
}

static void on_region_end(ompt_data_t *region, ompt_data_t *task, int flags, const void *code)
{
    (void)region, (void)task, (void)flags, (void)code;
    END("parallel");
}

static void on_share(ompt_scope_endpoint_t end, ompt_data_t *region, ompt_data_t *task,
                     unsigned threads, unsigned thread, int flags)
{
    if (end == ompt_scope_begin && flags & ompt_task_initial) {
        leave_join();
        task->value = NO_REGION;
    } else if (end == ompt_scope_begin) {
        task->value = thread ? 0 : IS_PRIMARY | (uintptr_t)started_at;
        begin_share(region->value, (int)thread, (int)threads);
    } else if (!(flags & ompt_task_initial) && !has_joined) {
        END("share");
    }
    has_joined = false;
}

static void on_join(bool begins, const ompt_data_t *region, ompt_data_t *task)
{
    has_joined = !begins;
    if (begins) {
        task->value = (task->value & IS_PRIMARY) | IS_JOINING | region->value;
        begin_join(region->value, !(task->value & IS_PRIMARY));
    } else if (task->value & IS_PRIMARY) {
        end_join(task->value & ~(IS_PRIMARY | IS_JOINING));
    }
}

/* Older runtimes give all implicit barriers one kind. At the last of a region, the primary thread
 * has the region's own address, and a worker has none. */
static bool is_join(int kind, bool begins, const ompt_data_t *task, const void *code)
{
    if (kind != BARRIER_IMPLICIT && kind != BARRIER_IMPLICIT_PARALLEL)
        return false;
    if (!begins)
        return task->value & IS_JOINING;
    return kind == BARRIER_IMPLICIT ? (task->value & ~IS_PRIMARY) == (uintptr_t)code
                                    : task->value != NO_REGION;
}

#define WAIT_IF(begins, name)                                                                      \
    do {                                                                                           \
        if (begins)                                                                                \
            BEGIN_WAIT(name);                                                                      \
        else                                                                                       \
            END(name);                                                                             \
    } while (0)

static void on_wait(ompt_sync_region_t kind, ompt_scope_endpoint_t end, ompt_data_t *region,
                    ompt_data_t *task, const void *code)
{
    bool begins = end == ompt_scope_begin;
    if (is_join((int)kind, begins, task, code))
        on_join(begins, region, task);
    else if (kind == ompt_sync_region_taskwait)
        WAIT_IF(begins, "taskwait");
    else if (kind == ompt_sync_region_taskgroup)
        WAIT_IF(begins, "taskgroup_wait");
    else
        WAIT_IF(begins, "barrier");
}

static void on_work(ompt_work_t kind, ompt_scope_endpoint_t end, ompt_data_t *region,
                    ompt_data_t *task, uint64_t count, const void *code)
{
    (void)region, (void)task, (void)code;
    bool is_loop =
        kind == ompt_work_loop || ((int)kind >= FIRST_SCHEDULE && (int)kind <= LAST_SCHEDULE);
    if (is_loop && end == ompt_scope_begin)
        begin_loop(count);
    else if (is_loop)
        END("loop");
    else if (kind == ompt_work_sections && end == ompt_scope_begin)
        BEGIN_WORK("sections");
    else if (kind == ompt_work_sections)
        END("sections");
}

/* Tasks */

/* The tasks that this thread has set aside for those it is in. They nest, even if they are untied:
 * such a task runs in pieces, each of which returns. */
static __thread struct {
    const ompt_data_t **items;
    size_t count, capacity;
} set_aside;

static void on_task_create(ompt_data_t *creator, const ompt_frame_t *frame, ompt_data_t *task,
                           int flags, int has_dependences, const void *code)
{
    (void)creator, (void)frame, (void)task, (void)has_dependences, (void)code;
    if (flags & ompt_task_explicit)
        spawn_task();
}

static void begin_task(const ompt_data_t *prior)
{
    if (set_aside.count == set_aside.capacity) {
        size_t capacity = 2 * set_aside.capacity + 64;
        void *items = reallocarray((void *)set_aside.items, capacity, sizeof(void *));
        if (!items)
            return;
        set_aside.items = items;
        set_aside.capacity = capacity;
    }
    set_aside.items[set_aside.count++] = prior;
    BEGIN_WORK("task");
}

static void on_task_switch(ompt_data_t *prior, ompt_task_status_t status, ompt_data_t *next)
{
    if (set_aside.count && set_aside.items[set_aside.count - 1] == next) {
        set_aside.count--;
        END("task");
    } else if (status == ompt_task_switch || status == ompt_task_yield) {
        begin_task(prior);
    }
}

static void on_thread_end(ompt_data_t *thread)
{
    (void)thread;
    free((void *)set_aside.items);
    memset(&set_aside, 0, sizeof set_aside);
}

/* Mutual exclusion, but for locks */

static void on_acquire(ompt_mutex_t kind, unsigned hint, unsigned how, ompt_wait_id_t id,
                       const void *code)
{
    (void)hint, (void)how, (void)id, (void)code;
    if (kind == ompt_mutex_critical)
        BEGIN_WAIT("critical_wait");
    else if (kind == ompt_mutex_ordered)
        BEGIN_WAIT("ordered_wait");
    else if (kind == ompt_mutex_atomic)
        BEGIN_WAIT("atomic_wait");
}

static void on_acquired(ompt_mutex_t kind, ompt_wait_id_t id, const void *code)
{
    (void)id, (void)code;
    if (kind == ompt_mutex_critical) {
        END("critical_wait");
        BEGIN_WORK("critical");
    } else if (kind == ompt_mutex_ordered) {
        END("ordered_wait");
        BEGIN_WORK("ordered");
    } else if (kind == ompt_mutex_atomic) {
        END("atomic_wait");
    }
}

static void on_released(ompt_mutex_t kind, ompt_wait_id_t id, const void *code)
{
    (void)id, (void)code;
    if (kind == ompt_mutex_critical)
        END("critical");
    else if (kind == ompt_mutex_ordered)
        END("ordered");
}

/* Starting */

static int initialize(ompt_function_lookup_t look_up, int device, ompt_data_t *tool)
{
    (void)device, (void)tool;
    static const struct {
        ompt_callbacks_t event;
        ompt_callback_t callback;
    } callbacks[] = {
        {ompt_callback_parallel_begin, (ompt_callback_t)on_region_begin},
        {ompt_callback_parallel_end, (ompt_callback_t)on_region_end},
        {ompt_callback_implicit_task, (ompt_callback_t)on_share},
        {ompt_callback_sync_region_wait, (ompt_callback_t)on_wait},
        {ompt_callback_work, (ompt_callback_t)on_work},
        {ompt_callback_task_create, (ompt_callback_t)on_task_create},
        {ompt_callback_task_schedule, (ompt_callback_t)on_task_switch},
        {ompt_callback_thread_end, (ompt_callback_t)on_thread_end},
        {ompt_callback_mutex_acquire, (ompt_callback_t)on_acquire},
        {ompt_callback_mutex_acquired, (ompt_callback_t)on_acquired},
        {ompt_callback_mutex_released, (ompt_callback_t)on_released},
    };
    ompt_set_callback_t set = (ompt_set_callback_t)look_up("ompt_set_callback");
    bool has_all = true;
    for (size_t i = 0; i < sizeof callbacks / sizeof *callbacks; i++)
        has_all &= set(callbacks[i].event, callbacks[i].callback) == ompt_set_always;
    if (!has_all)
        NSP_NOTE("this OpenMP runtime does not report all events, so some spans are missing");
    return 1;
}

static void finalize(ompt_data_t *tool)
{
    (void)tool;
}

typedef ompt_start_tool_result_t *start_function(unsigned version, const char *runtime);
NSP_ORIGINAL(start_function, ompt_start_tool);

/* The runtime takes one tool, and the program's own comes first. With ThreadSanitizer that is
 * Archer.
 */
NSP_INNER_WRAPPER(ompt_start_tool_result_t *, ompt_start_tool, unsigned version,
                  const char *runtime)
{
    static ompt_start_tool_result_t ours = {initialize, finalize, {0}};
    ompt_start_tool_result_t *other = nsp_original_ompt_start_tool(version, runtime);
    const char *listed = secure_getenv("OMP_TOOL_LIBRARIES");
    if (!other && !(listed && *listed) && !dlsym(RTLD_DEFAULT, "__tsan_init")) {
        dlerror();
        return &ours;
    }
    NSP_NOTE("the program has an OpenMP tool of its own, so of OpenMP only locks are recorded");
    return other;
}

__attribute__((constructor)) static void check_environment(void)
{
    const char *setting = secure_getenv("OMP_TOOL");
    if (setting && *setting && strcasecmp(setting, "enabled") != 0)
        NSP_NOTE("OMP_TOOL is not 'enabled', so of OpenMP only locks are recorded");
}
