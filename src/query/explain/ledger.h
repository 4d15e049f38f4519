/* Where the time of one call or transaction, an *instance*, went: an entry for each place that it
 * passed through. */
#pragma once

#include "query/walk.h"

#define NSP_NO_FUNCTION UINT32_MAX

enum nsp_place_kind {
    NSP_PLACE_CALL,
    NSP_PLACE_LEAF, /* Counted, so its time is its parent's. */
    NSP_PLACE_PROBE,
    NSP_PLACE_SEGMENT,    /* Of a transaction, apart from the calls that begin in it. */
    NSP_PLACE_SUSPENSION, /* The segment in which it was on no thread. */
};

/* A call path, from the instance down. A recursive call returns to the place of the outer one. */
struct nsp_place {
    uint32_t parent; /* An earlier place. The root is place 0, and its own parent. */
    uint32_t function;
    enum nsp_place_kind kind;
    uint32_t from, to; /* A segment's points. It has no function, and is a child of the root. */
};

/* Shared by the instances that are compared. */
struct nsp_places {
    struct nsp_place *items;
    size_t count, capacity;
    struct nsp_map children;
};

void nsp_places_init(struct nsp_places *places, uint32_t root_function);
void nsp_places_deinit(struct nsp_places *places);

/* A value that outlives its walk. Two are equal if their texts are. */
struct nsp_datum {
    double number;                     /* NAN unless such values have an order. */
    char text[NSP_LONGEST_STRING + 8]; /* Empty if it is unknown. */
};

struct nsp_datum nsp_datum_of(const struct nsp_value *value);

struct nsp_entry {
    uint32_t place;
    uint32_t faults; /* Callees apart. */
    uint64_t calls;
    int64_t running_ns; /* On a CPU, callees apart. Taking overhead out may leave it below 0. */
    uint64_t blocked_ns, error_ns;
    uint32_t waits, moving_waits; /* The second ended on another CPU. */
    /* The values of its first call, among the instance's. The result counts from 1; 0 is none. */
    uint32_t first_word, word_count, result;
};

/* A stretch of one thread's timeline. */
struct nsp_stretch {
    uint32_t thread;
    uint64_t start_ns, end_ns;
};

struct nsp_instance {
    struct nsp_stretch stretch; /* Its thread is the first. */
    uint32_t last_thread;
    uint64_t duration_ns;
    uint64_t steps;        /* The same, as the stored histograms have it. */
    uint64_t preempted_ns; /* But for the next. */
    uint64_t moving_ns;    /* Preempted briefly, to go on on another CPU. */
    uint64_t migrations;
    struct nsp_stretch longest_wait;
    uint32_t longest_wait_place;
    /* A parent comes before its children, so the root is first. */
    struct NSP_VECTOR(struct nsp_entry) entries;
    struct NSP_VECTOR(uint64_t) words;
    struct NSP_VECTOR(struct nsp_datum) results;
};

/* Calls and probe hits. */
uint64_t nsp_instance_events(const struct nsp_instance *instance);

struct nsp_instance nsp_instance_copy(const struct nsp_instance *instance);
void nsp_instance_deinit(struct nsp_instance *instance);

/* Draws up one instance after another. Set the first three, and zero the rest. */
struct nsp_ledger {
    const struct nsp_catalog *catalog;
    struct nsp_places *places;
    enum nsp_times times;
    struct nsp_instance instance;
    struct NSP_VECTOR(uint32_t) entry_of_place; /* Stale unless that entry names the place. */
    struct NSP_VECTOR(uint32_t) callers;        /* The entries of the open calls around... */
    uint32_t current;                           /* ...this one. */
    int64_t clock_ns;                           /* Net of pauses and overhead. */
    uint64_t error_ns, faults;
    uint64_t preemption_ns; /* If the last event was a preemption... */
    bool was_blocked;       /* ...or a wait. */
    struct nsp_values result;
};

/* Each takes the walk's latest event: the instance's first, and then every other one. */
void nsp_ledger_open(struct nsp_ledger *ledger, const struct nsp_walk *walk);
void nsp_ledger_take(struct nsp_ledger *ledger, const struct nsp_walk *walk);

static inline uint64_t nsp_steps_of_cost(struct nsp_cost cost, enum nsp_times times)
{
    return times == NSP_TIMES_RAW ? cost.steps : nsp_net_steps(cost);
}

/* Sets the duration to that of the call that has just ended. */
static inline void nsp_ledger_end_call(struct nsp_ledger *ledger, const struct nsp_walk *walk)
{
    const struct nsp_span *span = walk->event.span;
    ledger->instance.duration_ns =
        ledger->times == NSP_TIMES_RAW ? span->raw_ns : span->duration_ns;
    ledger->instance.steps = nsp_steps_of_cost(walk->span_cost, ledger->times);
}

/* A transaction's segment ended with the event that was last taken. */
void nsp_ledger_end_segment(struct nsp_ledger *ledger, uint32_t from, uint32_t to);

/* In place of nsp_ledger_take: a transaction goes on with this event, after a suspension. */
void nsp_ledger_resume(struct nsp_ledger *ledger, const struct nsp_walk *walk,
                       struct nsp_place suspension, uint64_t waited_ns);

/* Each in place of nsp_ledger_take: the instance goes on with this event, after a part that was not
 * read; and this call of the instance's was open by then. */
void nsp_ledger_skip(struct nsp_ledger *ledger, const struct nsp_walk *walk);
void nsp_ledger_reenter(struct nsp_ledger *ledger, const struct nsp_walk *walk);

void nsp_ledger_deinit(struct nsp_ledger *ledger);
