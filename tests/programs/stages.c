/* stages [STAGE WORK CALLS [SLEEP EVERY]]: serves requests in stages of unlike code. The named
 * stage does WORK percent more in each call, and is called CALLS percent more often: a regression
 * of known size. One in EVERY calls of search sleeps for SLEEP microseconds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGE static __attribute__((noipa)) uint64_t
#define INLINE static inline __attribute__((always_inline))

enum {
    REQUESTS = 2000,
    TABLE_SIZE = 1 << 15,
};

static uint32_t table[TABLE_SIZE];
static unsigned long sleep_us, sleep_every;

INLINE uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

/* Most of the run: an edit distance. */
STAGE align(uint64_t seed, long rows)
{
    uint32_t row[64] = {0};
    for (long i = 0; i < rows; i++) {
        uint32_t letter = next_random(&seed) % 4, diagonal = row[0]++;
        for (size_t j = 1; j < 64; j++) {
            uint32_t gap = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            uint32_t change = diagonal + (letter != table[j] % 4);
            diagonal = row[j];
            row[j] = gap < change ? gap : change;
        }
    }
    return row[63];
}

/* Its calls vary in length, from nothing to twice the mean. */
STAGE search(uint64_t seed, long steps)
{
    if (sleep_every && seed % sleep_every == 0)
        usleep((useconds_t)sleep_us);
    uint32_t at = next_random(&seed);
    for (long i = steps * (at % 201) / 100; i > 0; i--)
        at = table[at % TABLE_SIZE] + (uint32_t)i;
    return at;
}

STAGE checksum(uint64_t sum, long words)
{
    for (long i = 0; i < words; i++)
        sum = (sum ^ table[i % TABLE_SIZE]) * 0x100000001b3U;
    return sum;
}

STAGE integrate(uint64_t seed, long steps)
{
    double x = (double)(seed % 100) / 200 + 0.1;
    for (long i = 0; i < steps; i++)
        x = 3.7 * x * (1 - x);
    return (uint64_t)(x * 1000);
}

STAGE classify(uint64_t seed, long count)
{
    uint64_t score = 0;
    for (long i = 0; i < count; i++) {
        uint32_t value = next_random(&seed);
        score += value % 3 ? value % 7 : table[value % 256] / (value % 5 + 1);
    }
    return score;
}

/* Called once. */
STAGE load(uint64_t seed, long words)
{
    for (long i = 0; i < words; i++)
        table[i % TABLE_SIZE] = next_random(&seed);
    return seed;
}

int main(int argc, char **argv)
{
    struct {
        const char *name;
        uint64_t (*run)(uint64_t, long);
        long work, calls;
    } stages[] = {
        {"load", load, 12000000, 1},
        {"align", align, 600, REQUESTS},
        {"search", search, 4000, REQUESTS},
        {"checksum", checksum, 1000, 5L * REQUESTS},
        {"integrate", integrate, 1000, REQUESTS},
        {"classify", classify, 1000, REQUESTS},
    };
    size_t count = sizeof stages / sizeof *stages;
    for (size_t i = 0; i < count; i++) {
        if (argc >= 4 && !strcmp(argv[1], stages[i].name)) {
            stages[i].work += stages[i].work * strtol(argv[2], NULL, 10) / 100;
            stages[i].calls += stages[i].calls * strtol(argv[3], NULL, 10) / 100;
        }
    }
    if (argc == 6) {
        sleep_us = strtoul(argv[4], NULL, 10);
        sleep_every = strtoul(argv[5], NULL, 10);
    }
    uint64_t result = 0;
    for (long request = 0; request < REQUESTS; request++) {
        for (size_t i = 0; i < count; i++) {
            long done = (stages[i].calls * request + REQUESTS - 1) / REQUESTS;
            for (; done * REQUESTS < stages[i].calls * (request + 1); done++)
                result += stages[i].run((uint64_t)done, stages[i].work);
        }
    }
    printf("%llu\n", (unsigned long long)result);
    return 0;
}
