/* Coroutines on stacks of every provenance. They switch with swapcontext, or with the routine in
 * switch_stack.S if OWN_SWITCH is defined. */
#include "tally.h"

#include <pthread.h>
#include <ucontext.h>

enum {
    STACK_SIZE = 32 * 1024
};

#ifdef OWN_SWITCH
typedef void *context;
void switch_stack(context *save, const context *load);
#define SWITCH switch_stack

static void prepare(context *fresh, char *stack, size_t size, void (*entry)(void))
{
    enum {
        SAVED_REGISTERS = 6
    };
    void **top = (void **)(stack + size);
    *--top = NULL;
    *--top = (void *)entry;
    *fresh = top - SAVED_REGISTERS;
}
#else
typedef ucontext_t context;
#define SWITCH swapcontext

static void prepare(context *fresh, char *stack, size_t size, void (*entry)(void))
{
    getcontext(fresh);
    fresh->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fresh->uc_link = NULL;
    makecontext(fresh, entry, 0);
}
#endif

struct coroutine {
    context own, resumer;
};

static struct coroutine *volatile running;

BUSY_FUNCTION(before_yield)
BUSY_FUNCTION(after_yield)
BUSY_FUNCTION(between_turns)

TRACED void yield(void)
{
    struct coroutine *self = running;
    SWITCH(&self->own, &self->resumer);
    CALL(after_yield)();
    BARRIER();
}

TRACED void resume(struct coroutine *coroutine)
{
    struct coroutine *previous = running;
    running = coroutine;
    SWITCH(&coroutine->resumer, &coroutine->own);
    running = previous;
    CALL(between_turns)();
    BARRIER();
}

TRACED void produce(int depth)
{
    CALL(before_yield)();
    if (depth)
        CALL(produce)(depth - 1);
    CALL(yield)();
    CALL(after_yield)();
    BARRIER();
}

TRACED void producer(void)
{
    ENTERED();
    for (int depth = 0;; depth = (depth + 1) % 4)
        CALL(produce)(depth);
}

TRACED void consumer(void)
{
    ENTERED();
    for (;;) {
        CALL(yield)();
        CALL(before_yield)();
    }
}

TRACED struct coroutine *spawn_all(char *stacks, size_t size, size_t count)
{
    struct coroutine *all = calloc(count, sizeof *all);
    REQUIRE(all && stacks);
    for (size_t i = 0; i < count; i++)
        prepare(&all[i].own, stacks + i * size, size, i % 3 ? producer : consumer);
    return all;
}

/* The count must not be a multiple of 7, the stride that keeps turns out of address order. */
TRACED void schedule(char *stacks, size_t size, size_t count, long rounds)
{
    struct coroutine *all = spawn_all(stacks, size, count);
    REPEAT (rounds)
        for (size_t i = 0; i < count; i++)
            CALL(resume)(&all[i * (repeat % 2 ? 7 : 1) % count]);
    free(all);
}

static _Alignas(16) char static_stacks[5 * STACK_SIZE];

TRACED void stacks_in_data(void)
{
    CALL(schedule)(static_stacks, STACK_SIZE, 5, 50);
}

TRACED void stacks_in_frame(void)
{
    _Alignas(16) char stacks[5 * STACK_SIZE];
    CALL(schedule)(stacks, STACK_SIZE, 5, 50);
}

TRACED void small_adjacent_stacks(void)
{
    CALL(schedule)(static_stacks, 4096, 20, 30);
}

TRACED void thousands(void)
{
    char *stacks = malloc((size_t)3000 * 16384);
    CALL(schedule)(stacks, 16384, 3000, 8);
    free(stacks);
}

/* New coroutines take over the stacks of others that never finished. */
TRACED void reused_stacks(void)
{
    REPEAT (30)
        CALL(schedule)(static_stacks, STACK_SIZE, 5, repeat % 6 + 1);
}

static struct coroutine chain[5];

TRACED void relay(void)
{
    ENTERED();
    for (struct coroutine *next = running + 1;;) {
        CALL(resume)(next);
        CALL(yield)();
    }
}

TRACED void nested(void)
{
    for (size_t i = 0; i < LENGTH(chain); i++)
        prepare(&chain[i].own, static_stacks + i * 2 % 5 * STACK_SIZE, STACK_SIZE,
                i + 1 < LENGTH(chain) ? relay : producer);
    REPEAT (50)
        CALL(resume)(chain);
}

static pthread_barrier_t handover;
static struct coroutine *migrants;

TRACED void *take_turns(void *first)
{
    REPEAT (200) {
        if (repeat % 2 == !first)
            for (int i = 0; i < 5; i++)
                CALL(resume)(&migrants[i]);
        pthread_barrier_wait(&handover);
    }
    return NULL;
}

TRACED void between_threads(void)
{
    pthread_t other;
    migrants = spawn_all(static_stacks, STACK_SIZE, 5);
    pthread_barrier_init(&handover, NULL, 2);
    REQUIRE(!pthread_create(&other, NULL, take_turns, NULL));
    take_turns(&other);
    pthread_join(other, NULL);
}

TRACED void *take_one_turn(void *unused)
{
    for (int i = 0; i < 5; i++)
        CALL(resume)(&migrants[i]);
    return unused;
}

TRACED void outliving_threads(void)
{
    migrants = spawn_all(static_stacks, STACK_SIZE, 5);
    REPEAT (40) {
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, take_one_turn, NULL));
        pthread_join(thread, NULL);
    }
}

MAIN(SCENARIO(stacks_in_data), SCENARIO(stacks_in_frame), SCENARIO(small_adjacent_stacks),
     SCENARIO(thousands), SCENARIO(reused_stacks), SCENARIO(nested), SCENARIO(between_threads),
     SCENARIO(outliving_threads))
