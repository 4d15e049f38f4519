/* probes none|rdtsc|plain|one|four|noisy [COUNT]: repeats a step of a random generator with
 * nothing, a clock read, or a probe with that many data, and prints what each round took. */
#include <nanospan/probe.h>
#include <string.h>
#include <x86intrin.h>

#include "workload.h"

#define REPEAT(name, extra)                                                                        \
    CALLED uint64_t repeat_##name(long count)                                                      \
    {                                                                                              \
        uint64_t state = 1;                                                                        \
        for (long i = 0; i < count; i++) {                                                         \
            next_random(&state);                                                                   \
            extra;                                                                                 \
        }                                                                                          \
        return state;                                                                              \
    }

REPEAT(none, __asm__ volatile(""))
REPEAT(rdtsc, __rdtsc())
REPEAT(plain, NSP_PROBE(plain))
REPEAT(one, NSP_PROBE_DATA(one, i))
REPEAT(four, NSP_PROBE_DATA(four, i, count, 1, 2))
REPEAT(noisy, NSP_PROBE_DATA(noisy, i, state >> 60, state >> 32 & 31, count))

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        uint64_t (*repeat)(long);
    } kinds[] = {{"none", repeat_none}, {"rdtsc", repeat_rdtsc}, {"plain", repeat_plain},
                 {"one", repeat_one},   {"four", repeat_four},   {"noisy", repeat_noisy}};
    long count = count_argument(argc, argv, 2, 10000000);
    for (size_t i = 0; argc > 1 && count && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        double start = now_ns();
        uint64_t state = kinds[i].repeat(count);
        print_timing("each_ns", (now_ns() - start) / (double)count);
        printf("%llx\n", (unsigned long long)state);
        return 0;
    }
    die("usage: probes none|rdtsc|plain|one|four|noisy [COUNT]");
}
