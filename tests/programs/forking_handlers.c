/* A signal arrives at each instruction of the runtime in turn, and its handler forks. Every child
 * returns into the runtime only when the blocks that its parent was writing have been used again.
 *
 *     forking_handlers SCENARIO STRIDE [far]
 *
 * Only the functions named `traced_*` are to be traced. */
#include "signals.h"

#include <link.h>
#include <nanospan/probe.h>
#include <pthread.h>
#include <ucontext.h>

#include "../../src/runtime/layout.h"

enum {
    MOST_CHILDREN = 1500
};

static pid_t children[MOST_CHILDREN];
static const struct nsp_rt_arena *arena;
static int gate[2];
static volatile long child_count, steps_left, calls;
static volatile bool is_child;

BUSY_FUNCTION(traced_work)
BUSY_FUNCTION(traced_filler)
BUSY_FUNCTION(traced_child)

static void fill(long count)
{
    REPEAT (count)
        traced_filler();
    calls += count;
}

/* The main thread's, in its block. */
static int64_t room(void)
{
    return (int64_t)NSP_LOAD(arena->local.slots[1].cursor) >> NSP_CURSOR_ROOM_SHIFT;
}

static void find_arena(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512] = "";
    while (!strstr(line, "memfd:nanospan"))
        REQUIRE(fgets(line, sizeof line, maps));
    fclose(maps);
    arena = (const struct nsp_rt_arena *)(strtoul(line, NULL, 16) - NSP_IN_ARENA(pool));
}

/* The recorder wipes each block that it frees, and only we take any now. */
static void require_free_blocks_empty(const struct nsp_rt_pool *pool)
{
    static const struct nsp_rt_block empty;
    for (size_t block = 0; block < NSP_RT_BLOCKS; block++)
        if (NSP_LOAD(pool->free_blocks[block / 64]) >> block % 64 & 1)
            REQUIRE(!memcmp(pool->blocks[block].records, empty.records, sizeof empty.records));
}

static void count_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    ucontext_t *state = context;
    if (sigismember(&state->uc_sigmask, SIGUSR1) || steps_left--)
        return;
    state->uc_mcontext.gregs[REG_EFL] &= ~0x100;
    raise(SIGUSR1);
}

static void fork_late_child(int number)
{
    (void)number;
    if (arguments[3]) /* So that the unfinished record is some blocks back. */
        fill(NSP_RT_BLOCK_RECORDS);
    REQUIRE(child_count < MOST_CHILDREN);
    pid_t child = fork();
    is_child = !child;
    if (child) {
        children[child_count++] = child;
        return;
    }
    close(gate[1]);
    REQUIRE(read(gate[0], &(char){0}, 1) == 0);
}

static void (*stepped)(void);

static void *step_through(void *unused)
{
    START_STEPPING();
    stepped();
    STOP_STEPPING();
    if (is_child) {
        traced_child();
        _exit(0);
    }
    return unused;
}

static void step_with_room(int64_t records)
{
    while (room() != records)
        NSP_PROBE(traced_padding);
    step_through(NULL);
}

static void step_within_block(void)
{
    step_with_room(100);
}

static void step_across_blocks(void)
{
    step_with_room(1);
}

static void step_on_new_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, step_through, NULL));
    pthread_join(thread, NULL);
}

/* Up to step `last`, since a wait for the recorder takes any number. */
static void fork_at_steps(void (*step)(void), void (*body)(void), long last)
{
    struct sigaction action = {.sa_sigaction = count_step, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    REQUIRE(!sigaction(SIGTRAP, &action, NULL) && !pipe(gate));
    on_signal(SIGUSR1, fork_late_child, 0);
    find_arena();
    stepped = body;
    long stride = strtol(arguments[2], NULL, 10), next = 0;
    do {
        fill(1);
        steps_left = next;
        step();
    } while (steps_left < 0 && (next += stride) <= last);
    fill((NSP_RT_BACKLOG * 2L + child_count) * NSP_RT_BLOCK_RECORDS / 2);
    close(gate[1]);
    for (long i = 0; i < child_count; i++)
        REQUIRE(reap(children[i]) == 0);
    require_free_blocks_empty(&arena->pool);
    fill((long)NSP_RT_BACKLOG * NSP_RT_BLOCK_RECORDS);
    printf("%ld %ld\n", child_count, calls);
}

static void fire_probe(void)
{
    NSP_PROBE_DATA(traced_probe, calls, child_count, 3, 4);
}

static void call(void)
{
    fork_at_steps(step_within_block, traced_work, MOST_CHILDREN);
}

static void probe(void)
{
    fork_at_steps(step_within_block, fire_probe, MOST_CHILDREN);
}

static void next_block(void)
{
    fork_at_steps(step_across_blocks, traced_work, 600);
}

static void new_thread(void)
{
    fork_at_steps(step_on_new_thread, traced_work, 250);
}

static void request(void)
{
    fork_at_steps(step_within_block, (void (*)(void))_r_debug.r_brk, 400);
}

MAIN(SCENARIO(call), SCENARIO(probe), SCENARIO(next_block), SCENARIO(new_thread), SCENARIO(request))
