/* Seeded streams of events that nest, with every kind in them. */
#pragma once

#include "base/vector.h"
#include "testing.h"
#include "trace/event.h"

struct event_list NSP_VECTOR(struct nsp_event);

struct event_source {
    uint64_t seed;
    uint32_t timed_functions;    /* Numbered from 0. */
    uint32_t counted_functions;  /* Numbered after those. */
    size_t depth, typical_depth; /* The first wanders around the second. */
};

/* Mostly short, but over many octaves. */
static inline uint64_t random_gap(uint64_t *seed)
{
    uint64_t bits = test_random(seed) % 8 ? 3 : test_random(seed) % 24;
    return test_random(seed) & ((UINT64_C(1) << bits) - 1);
}

static inline struct nsp_event random_event(struct event_source *source)
{
    uint64_t *seed = &source->seed;
    uint64_t gap = random_gap(seed), variant = test_random(seed) % 16,
             roll = test_random(seed) % 100;
    if (roll < 20) {
        uint32_t leaf = source->timed_functions + test_random(seed) % source->counted_functions;
        struct nsp_event others[] = {{gap, 0, NSP_EVENT_TICK},
                                     {0, 0, NSP_EVENT_TOUCH},
                                     {gap, 0, NSP_EVENT_PAUSE},
                                     {gap, 0, NSP_EVENT_ELAPSE}};
        return variant < NSP_LENGTH(others) ? others[variant]
                                            : (struct nsp_event){0, leaf, NSP_EVENT_COUNT};
    }
    if (!source->depth || roll < (source->depth < source->typical_depth ? 75 : 45)) {
        source->depth++;
        return (struct nsp_event){gap, test_random(seed) % source->timed_functions,
                                  variant ? NSP_EVENT_ENTER : NSP_EVENT_RESUME};
    }
    source->depth--;
    struct nsp_event ends[] = {
        {0, 0, NSP_EVENT_CLOSE}, {gap, 0, NSP_EVENT_CLOSE_UNSEEN}, {0, 0, NSP_EVENT_SUSPEND}};
    return variant < NSP_LENGTH(ends) ? ends[variant] : (struct nsp_event){gap, 0, NSP_EVENT_LEAVE};
}

/* At least `count` events, which leave no call open. The caller releases them. */
static inline struct event_list random_events(struct event_source *source, size_t count)
{
    struct event_list events = {0};
    while (events.count < count)
        NSP_PUSH(&events, random_event(source));
    for (; source->depth; source->depth--)
        NSP_PUSH(&events, (struct nsp_event){random_gap(&source->seed), 0, NSP_EVENT_LEAVE});
    return events;
}
