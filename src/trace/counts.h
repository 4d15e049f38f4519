/* What a thread's counters have counted, and the events that tell it. */
#pragma once

#include "trace/event.h"

enum {
    NSP_MOST_COUNTERS = 16,
    NSP_COUNTER_LOST = NSP_MOST_COUNTERS, /* A flag, above the counter's number. */
    NSP_COUNTER_AMOUNT_SHIFT = 5,
};

/* By counter. A zeroed one is nothing. */
struct nsp_counts {
    uint64_t amounts[NSP_MOST_COUNTERS];
    uint64_t losses[NSP_MOST_COUNTERS]; /* Each adds an unknown amount. */
};

static inline struct nsp_event nsp_counter_advance(uint32_t counter, uint64_t amount)
{
    return (struct nsp_event){amount << NSP_COUNTER_AMOUNT_SHIFT | counter, 0, NSP_EVENT_COUNTER};
}

static inline struct nsp_event nsp_counter_loss(uint32_t counter)
{
    return (struct nsp_event){NSP_COUNTER_LOST | counter, 0, NSP_EVENT_COUNTER};
}

/* Events that have been taken but not yet passed on. A zeroed one is empty. */
struct nsp_count_sums {
    uint32_t advanced, lost; /* Sets of counters. */
    uint64_t amounts[NSP_MOST_COUNTERS];
};

static inline void nsp_count_sums_take(struct nsp_count_sums *sums, struct nsp_event event)
{
    uint32_t counter = event.value % NSP_MOST_COUNTERS;
    sums->advanced |= 1U << counter;
    sums->lost |= (event.value & NSP_COUNTER_LOST ? 1U : 0) << counter;
    sums->amounts[counter] += event.value >> NSP_COUNTER_AMOUNT_SHIFT;
}

/* Removes one counter's, and returns them as one event. `advanced` must not be empty. */
static inline struct nsp_event nsp_count_sums_give(struct nsp_count_sums *sums)
{
    uint32_t counter = (uint32_t)__builtin_ctz(sums->advanced), bit = 1U << counter;
    struct nsp_event event = nsp_counter_advance(counter, sums->amounts[counter]);
    event.value |= sums->lost & bit ? NSP_COUNTER_LOST : 0;
    sums->amounts[counter] = 0;
    sums->advanced &= ~bit;
    sums->lost &= ~bit;
    return event;
}

static inline void nsp_counts_take(struct nsp_counts *counts, struct nsp_event event)
{
    uint32_t counter = event.value % NSP_MOST_COUNTERS;
    counts->amounts[counter] += event.value >> NSP_COUNTER_AMOUNT_SHIFT;
    counts->losses[counter] += (event.value & NSP_COUNTER_LOST) != 0;
}
