/* Per-function statistics, which stay exact however the call trie is folded. */
#pragma once

#include "analysis/trie.h"
#include "trace/event.h"
#include "trace/file.h"
#include "trace/writer.h"

struct nsp_absence {
    uint64_t steps, blocked_steps; /* Off the CPU, and the part of that which is no preemption. */
    uint64_t blocks;
};

struct nsp_off_cpu {
    struct nsp_absence total, self;
};

/* Of an event that tells of time off the CPU. A thinned timeline's sums count as blocked. */
static inline struct nsp_absence nsp_absence_of(struct nsp_event event)
{
    return (struct nsp_absence){event.value, event.kind == NSP_EVENT_PREEMPTED ? 0 : event.value,
                                event.kind == NSP_EVENT_BLOCKED && event.value};
}

static inline void nsp_absence_add(struct nsp_absence *sum, struct nsp_absence more)
{
    sum->steps += more.steps;
    sum->blocked_steps += more.blocked_steps;
    sum->blocks += more.blocks;
}

static inline struct nsp_absence nsp_absence_minus(struct nsp_absence a, struct nsp_absence b)
{
    return (struct nsp_absence){a.steps - b.steps, a.blocked_steps - b.blocked_steps,
                                a.blocks - b.blocks};
}

/* A zeroed one is empty. */
struct nsp_function_table {
    struct nsp_trie rows; /* One level deep. A total counts recursive time once. */
    struct NSP_VECTOR(struct nsp_histogram) raw; /* Uncorrected durations, indexed by function. */
    size_t raw_memory;
    struct NSP_VECTOR(struct nsp_off_cpu) off_cpu; /* By function, as far as any has some. */
};

/* Makes `raw` long enough for `function`. */
void nsp_function_table_cover(struct nsp_function_table *table, uint32_t function);

/* Adds a node of a thread's trie to its function's row; its total only if it is outermost. */
void nsp_function_table_add(struct nsp_function_table *table, const struct nsp_node *node);

void nsp_function_table_add_off_cpu(struct nsp_function_table *table, uint32_t function,
                                    struct nsp_off_cpu more);

static inline struct nsp_off_cpu nsp_function_table_off_cpu(const struct nsp_function_table *table,
                                                            uint32_t function)
{
    return function < table->off_cpu.count ? table->off_cpu.items[function]
                                           : (struct nsp_off_cpu){0};
}

void nsp_function_table_merge(struct nsp_function_table *into,
                              const struct nsp_function_table *from);

/* About its memory in bytes. */
static inline size_t nsp_function_table_weight(const struct nsp_function_table *table)
{
    return nsp_trie_weight(&table->rows) + table->raw_memory;
}

void nsp_function_table_write(const struct nsp_function_table *table, struct nsp_writer *writer);

/* Adds the rows of one chunk. */
struct nsp_error *nsp_function_table_decode(struct nsp_function_table *table,
                                            const struct nsp_chunk *chunk, size_t function_count);

void nsp_function_table_deinit(struct nsp_function_table *table);
