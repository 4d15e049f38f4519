/* Threads that start, run and end in every way. */
#include "tally.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

BUSY_FUNCTION(unit)

TRACED void batch(long size)
{
    REPEAT (size)
        CALL(unit)();
}

INLINED pthread_t start(void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    REQUIRE(!pthread_create(&thread, &attributes, body, argument));
    return thread;
}

static pthread_barrier_t everyone;

TRACED void *meet(void *size)
{
    ENTERED();
    CALL(batch)(*(long *)size);
    pthread_barrier_wait(&everyone);
    CALL(batch)(*(long *)size);
    return NULL;
}

INLINED void run_together(unsigned count, long size)
{
    static pthread_t threads[1500];
    pthread_barrier_init(&everyone, NULL, count);
    REPEAT (count)
        threads[repeat] = start(meet, &size);
    REPEAT (count)
        pthread_join(threads[repeat], NULL);
}

TRACED void outrun_the_recorder(void)
{
    run_together(6, 250000);
}

TRACED void crowd(void)
{
    run_together(1500, 10);
}

TRACED void *brief(void *unused)
{
    ENTERED();
    CALL(batch)(1);
    return unused;
}

/* More than can be traced at once, each with the stack and thread pointer of the one before. */
TRACED void succession(void)
{
    REPEAT (17000)
        pthread_join(start(brief, NULL), NULL);
}

static pthread_key_t key;

TRACED void drop_value(void *value)
{
    ENTERED();
    CALL(batch)(2);
    if (value == &key) /* Asks for another round of destructors. */
        pthread_setspecific(key, &everyone);
}

TRACED void *leave_early(void *unused)
{
    pthread_setspecific(key, &key);
    pthread_exit(unused);
}

TRACED void key_destructors(void)
{
    pthread_key_create(&key, drop_value);
    REPEAT (20)
        pthread_join(start(leave_early, NULL), NULL);
}

TRACED void *survive(void *leader)
{
    pthread_join(*(pthread_t *)leader, NULL);
    pthread_join(start(brief, NULL), NULL);
    CALL(batch)(2000);
    return NULL;
}

TRACED void main_thread_ends_first(void)
{
    static pthread_t leader;
    leader = pthread_self();
    start(survive, &leader);
    pthread_exit(NULL);
}

TRACED void *sleep_under_name(void *name)
{
    prctl(PR_SET_NAME, name);
    CALL(batch)(1);
    sleep_ms(50);
    return NULL;
}

TRACED void named(void)
{
    pthread_t threads[] = {start(sleep_under_name, "reader"), start(sleep_under_name, "writer")};
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

TRACED int cloned(void *unused)
{
    ENTERED();
    CALL(batch)(20000);
    return unused != NULL;
}

/* The children share the parent's thread pointer, and run while it does. */
TRACED void run_clones(int flags)
{
    static _Alignas(16) char stacks[3][65536];
    static volatile pid_t alive[3];
    pid_t children[3];
    REPEAT (3) {
        alive[repeat] = 1;
        children[repeat] = clone(cloned, stacks[repeat] + sizeof *stacks,
                                 flags | CLONE_CHILD_CLEARTID, NULL, NULL, NULL, &alive[repeat]);
        REQUIRE(children[repeat] > 0);
    }
    CALL(batch)(20000);
    REPEAT (3) {
        REQUIRE(flags & CLONE_THREAD || reap(children[repeat]) == 0);
        while (alive[repeat])
            sched_yield();
    }
}

TRACED void raw_clone_thread(void)
{
    run_clones(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD);
}

TRACED void raw_clone_sharing_memory(void)
{
    run_clones(CLONE_VM);
}

MAIN(SCENARIO(outrun_the_recorder), SCENARIO(crowd), SCENARIO(succession),
     SCENARIO(key_destructors), SCENARIO(main_thread_ends_first), SCENARIO(named),
     SCENARIO(raw_clone_thread), SCENARIO(raw_clone_sharing_memory))
