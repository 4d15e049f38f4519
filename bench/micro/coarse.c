/* coarse float|sort|chase|gather [CALLS]: calls of a few hundred nanoseconds, of four kinds that a
 * tracer's hooks disturb differently. Prints how long run_workload took. */
#include <stdbool.h>
#include <string.h>

#include "workload.h"

enum {
    TERMS = 200,
    KEYS = 32,
    HOPS = 4,
    GATHERED = 24,
    LINKS = 1 << 24 /* 64 MB, to miss the caches. */
};

struct state {
    double sum;
    uint64_t random;
    uint32_t *links;
    uint32_t position;
};

CALLED void sum_series(struct state *state)
{
    double x = next_random(&state->random) * 0x1p-31, sum = 0;
    for (int term = 1; term <= TERMS; term++)
        sum = sum * x + 1.0 / term;
    state->sum += sum;
}

CALLED void sort_keys(struct state *state)
{
    uint32_t keys[KEYS];
    for (int i = 0; i < KEYS; i++) {
        uint32_t key = next_random(&state->random);
        int at = i;
        for (; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    state->sum += keys[state->random % KEYS];
}

CALLED void chase_links(struct state *state)
{
    for (int hop = 0; hop < HOPS; hop++)
        state->position = state->links[state->position];
    state->sum += state->position;
}

/* Untraced, one call's cache misses overlap with the next one's. */
CALLED void gather_links(struct state *state)
{
    uint32_t sum = 0;
    for (int i = 0; i < GATHERED; i++)
        sum += state->links[next_random(&state->random) % LINKS];
    state->position += sum;
}

/* A full-period generator modulo LINKS: one cycle through all of them, in no useful order. */
CALLED uint32_t *create_links(void)
{
    uint32_t *links = allocate(LINKS * sizeof *links);
    for (uint32_t i = 0; i < LINKS; i++)
        links[i] = (i * 1664525U + 1013904223U) % LINKS;
    return links;
}

CALLED void run_workload(void (*step)(struct state *), struct state *state, long calls)
{
    for (long i = 0; i < calls; i++)
        step(state);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    void (*step)(struct state *) = strcmp(kind, "float") == 0    ? sum_series
                                   : strcmp(kind, "sort") == 0   ? sort_keys
                                   : strcmp(kind, "chase") == 0  ? chase_links
                                   : strcmp(kind, "gather") == 0 ? gather_links
                                                                 : NULL;
    if (!step)
        die("usage: coarse float|sort|chase|gather [CALLS]");
    long calls = count_argument(argc, argv, 2, 300000);
    bool misses = step == chase_links || step == gather_links;
    struct state state = {.random = 1, .links = misses ? create_links() : NULL};

    double start = now_ns();
    run_workload(step, &state, calls);
    print_timing("elapsed_ns", now_ns() - start);
    printf("%.17g\n", state.sum + state.position);
    free(state.links);
    return 0;
}
