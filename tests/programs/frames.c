/* Frames that are abandoned, huge, of changing size, or very many. */
#include "tally.h"

#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>

static jmp_buf *innermost;

BUSY_FUNCTION(recover)
BUSY_FUNCTION(probe)

TRACED void descend(long depth)
{
    if (depth > 0)
        CALL(descend)(depth - 1);
    else if (depth == 0)
        longjmp(*innermost, 1);
    BARRIER();
}

/* Its frame reaches below those that were just abandoned. */
TRACED void recover_widely(void)
{
    volatile char room[3000];
    room[0] = 0;
    CALL(recover)();
    room[1] = room[0];
}

TRACED void protect(long levels, long depth)
{
    jmp_buf here, *outer = innermost;
    innermost = &here;
    if (!setjmp(here)) {
        if (levels)
            CALL(protect)(levels - 1, depth);
        CALL(descend)(depth);
    }
    innermost = outer;
    CALL(recover_widely)();
    BARRIER();
}

TRACED void nested_longjmp(void)
{
    REPEAT (200)
        CALL(protect)(repeat % 4, repeat % 9);
    CALL(protect)(1, 20000);
}

TRACED void sleep_after_longjmp(void)
{
    static jmp_buf here;
    innermost = &here;
    if (!setjmp(here))
        CALL(descend)(3);
    sleep_ms(50);
}

TRACED void builtin_escape(void **buffer)
{
    __builtin_longjmp(buffer, 1);
}

TRACED void builtin_detour(void **buffer)
{
    CALL(builtin_escape)(buffer);
    BARRIER();
}

/* No library call gives this kind of jump away. */
TRACED void builtin_longjmp(void)
{
    static void *buffer[5];
    for (volatile int i = 0; i < 100; i++) {
        if (!__builtin_setjmp(buffer))
            CALL(builtin_detour)(buffer);
        CALL(recover_widely)();
    }
}

TRACED void with_array(void)
{
    volatile char array[300000];
    array[0] = 1;
    CALL(probe)();
    array[1] = array[0];
}

TRACED void with_alloca(size_t size, int depth)
{
    CALL(probe)();
    volatile char *block = alloca(size);
    block[0] = 1;
    CALL(with_array)();
    if (depth)
        CALL(with_alloca)(size / 3 + 1, depth - 1);
    CALL(probe)();
    block[0] = 2;
}

TRACED void large_frames(void)
{
    for (size_t size = 16; size < 3000000; size *= 3)
        CALL(with_alloca)(size, 3);
}

TRACED long dive(long depth)
{
    long below = depth > 1 ? CALL(dive)(depth - 1) : (sleep_ms(50), 0);
    __asm__ volatile("" : "+r"(below));
    return below + 1;
}

TRACED long walk(long depth, unsigned path);

TRACED long go_left(long depth, unsigned path)
{
    return CALL(walk)(depth, path) + 1;
}

TRACED long go_right(long depth, unsigned path)
{
    return CALL(walk)(depth, path) + 2;
}

/* A recursion that never repeats its pattern. */
TRACED long walk(long depth, unsigned path)
{
    path = path * 1664525 + 1013904223;
    if (!depth)
        return 0;
    return 3 + (path >> 31 ? CALL(go_left)(depth - 1, path) : CALL(go_right)(depth - 1, path));
}

TRACED void *on_large_stack(void *irregular)
{
    printf("%ld\n", irregular ? CALL(walk)(500000, 1) : CALL(dive)(1000000));
    CALL(probe)();
    return NULL;
}

INLINED void recurse(void *irregular)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 << 20);
    REQUIRE(!pthread_create(&thread, &attributes, on_large_stack, irregular));
    pthread_join(thread, NULL);
}

TRACED void million_deep(void)
{
    recurse(NULL);
}

TRACED void million_deep_irregular(void)
{
    recurse(arguments);
}

MAIN(SCENARIO(nested_longjmp), SCENARIO(sleep_after_longjmp), SCENARIO(builtin_longjmp),
     SCENARIO(large_frames), SCENARIO(million_deep), SCENARIO(million_deep_irregular))
