/* Leaves whose callers count on them to keep registers, as under GCC's -fipa-ra, and replacements
 * that keep none. */
#include "signals.h"

#include <execinfo.h>
#include <stdarg.h>

/* Unlike TRACED, it lets the compiler look inside. */
#define LEAF static __attribute__((noinline, noclone))

static volatile long one = 1;
static long replaced_calls;

/* In shielded.S */
uint8_t vector_bytes;
void wreck_registers(void);
void call_with_xmm(const uint64_t *before, uint64_t *after);
void call_with_ymm(const uint64_t *before, uint64_t *after);
void call_with_zmm(const uint64_t *before, uint64_t *after);

TRACED void wreck(void)
{
    _Alignas(16) volatile char aligned = 0;
    volatile uintptr_t address = (uintptr_t)&aligned;
    REQUIRE(address % 16 == 0);
    replaced_calls++;
    wreck_registers();
}

TRACED void registers(void)
{
    enum {
        GENERAL = 9
    };
    const struct {
        void (*call)(const uint64_t *, uint64_t *);
        size_t words;
        bool runs;
    } kinds[] = {{call_with_xmm, GENERAL + 16 * 2, true},
                 {call_with_ymm, GENERAL + 16 * 4, __builtin_cpu_supports("avx")},
                 {call_with_zmm, GENERAL + 32 * 8 + 8, __builtin_cpu_supports("avx512bw")}};
    vector_bytes = kinds[2].runs ? 64 : kinds[1].runs ? 32 : 16;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        uint64_t before[300], after[300] = {0};
        for (size_t word = 0; word < LENGTH(before); word++)
            before[word] = (word + 1) * 0x0123456789abcdef;
        long calls = replaced_calls;
        if (kinds[i].runs)
            kinds[i].call(before, after);
        REQUIRE(!kinds[i].runs || !memcmp(before, after, kinds[i].words * sizeof *before));
        printf("kind%zu=%ld\n", i, kinds[i].runs ? replaced_calls - calls : 2);
    }
}

LEAF long next(long x)
{
    return x + 1;
}

TRACED long new_next(long x)
{
    wreck();
    return next(x) + 100;
}

/* Its caller counts on `next` as well, without calling it. */
LEAF long twice_next(long x)
{
    return next(x) * 2;
}

LEAF long then_next(long x)
{
    return next(x * 3);
}

TRACED long keeps_values(long a, long b, long c, long d, long e, long f, double g, double h)
{
    return next(a) + twice_next(b) + then_next(c) + a + b + c + d + e + f + (long)(g * h);
}

struct block {
    long words[20];
};

LEAF long last_of_eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return a + b + c + d + e + f + g + h;
}

TRACED long new_last_of_eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
    wreck();
    return a + b + c + d + e + f + g * 10 + h * 100;
}

TRACED long first_word(struct block block)
{
    return block.words[0];
}

TRACED long last_word(struct block block)
{
    wreck();
    return block.words[19];
}

TRACED double none_of(int count, ...)
{
    return count;
}

TRACED double sum_of(int count, ...)
{
    va_list values;
    va_start(values, count);
    double sum = 0;
    while (count--)
        sum += va_arg(values, double);
    va_end(values);
    wreck();
    return sum;
}

/* Its result is in a register that it does not write. */
TRACED double same(double x)
{
    return x;
}

TRACED double halved(double x)
{
    wreck();
    return x / 2;
}

TRACED void values(void)
{
    printf("kept=%ld\n", keeps_values(one, 2 * one, 3 * one, 4, 5, 6, 7, 8));
    printf("eight=%ld\n", last_of_eight(one, one, one, one, one, one, 7 * one, 8 * one));
    printf("block=%ld\n", first_word((struct block){{[0] = 1, [19] = 19}}));
    printf("sum=%.0f\n", none_of(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.));
    printf("same=%.0f\n", same(8));
}

static void *volatile outer_return;
static long steps, lost;

TRACED void on_step(int number)
{
    void *frames[32];
    int count = outer_return || !number ? backtrace(frames, LENGTH(frames)) : 0;
    while (count && frames[count - 1] != outer_return)
        count--;
    lost += outer_return && !count;
    steps += number == SIGTRAP;
}

TRACED long quiet_next(long x)
{
    __asm__ volatile("" ::: "rsi", "r11");
    return x;
}

TRACED void step_through(void)
{
    outer_return = __builtin_return_address(0);
    START_STEPPING();
    long result = keeps_values(one, one, one, one, one, one, 1, 1);
    outer_return = NULL; /* No unwind table describes what comes next. */
    STOP_STEPPING();
    printf("result=%ld\n", result);
}

TRACED void unwinding(void)
{
    on_step(0); /* It loads the unwinder. */
    on_signal(SIGTRAP, on_step, 0);
    step_through();
    REQUIRE(steps > 20);
    printf("lost=%ld\n", lost);
}

MAIN(SCENARIO(registers), SCENARIO(values), SCENARIO(unwinding))
