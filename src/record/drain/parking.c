#include <search.h>

#include "record/drain/calls.h"

enum {
    MOST_CALLS = 1 << 20, /* Past this, a stack that is left is forgotten. */
    FARTHEST = 1 << 20,
};

/* Segments that overlap are equal. */
static int compare_segments(const void *left, const void *right)
{
    const struct nsp_parked *a = left;
    const struct nsp_parked *b = right;
    return (a->low > b->high) - (a->high < b->low);
}

static struct nsp_parked *overlapping(const struct nsp_parking *parking, uint64_t low,
                                      uint64_t high)
{
    struct nsp_parked key = {.low = low, .high = high};
    struct nsp_parked **found = tfind(&key, &parking->tree, compare_segments);
    return found ? *found : NULL;
}

struct nsp_parked *nsp_parking_take(struct nsp_parking *parking, struct nsp_parked *parked)
{
    tdelete(parked, &parking->tree, compare_segments);
    parking->calls -= parked->count;
    return parked;
}

struct nsp_parked *nsp_parking_add(struct nsp_parking *parking, const struct nsp_call *calls,
                                   size_t count)
{
    uint64_t low = calls[count - 1].frame;
    uint64_t high = calls[0].frame;
    if (low > high) /* From damaged records. The tree would lose its order. */
        return NULL;
    for (struct nsp_parked *stale; (stale = overlapping(parking, low, high));)
        free(nsp_parking_take(parking, stale));
    if (parking->calls + count > MOST_CALLS) {
        parking->has_overflowed = true;
        return NULL;
    }
    struct nsp_parked *parked =
        nsp_alloc(1, sizeof *parked + count * (sizeof *calls + sizeof *parked->steps));
    *parked = (struct nsp_parked){low, high, count, (uint64_t *)(parked->calls + count)};
    memcpy(parked->calls, calls, count * sizeof *calls);
    parking->calls += count;
    if (!tsearch(parked, &parking->tree, compare_segments))
        nsp_out_of_memory();
    return parked;
}

struct nsp_parked *nsp_parking_find(const struct nsp_parking *parking, uint64_t frame)
{
    struct nsp_parked *lowest = overlapping(parking, frame, frame + FARTHEST);
    for (struct nsp_parked *lower;
         lowest && lowest->low > frame && (lower = overlapping(parking, frame, lowest->low - 1));)
        lowest = lower;
    return lowest;
}

void nsp_parking_deinit(struct nsp_parking *parking)
{
    tdestroy(parking->tree, free);
    *parking = (struct nsp_parking){0};
}
