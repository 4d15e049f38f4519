#include "query/gaps.h"

#include "query/trace.h"

struct stretch {
    uint64_t start_ns;
    uint64_t end_ns; /* Once sorted, the latest of it and those before it. */
};
struct stretches NSP_VECTOR(struct stretch);

static uint64_t key_of(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static void add(struct nsp_gaps *gaps, uint64_t key, struct stretch stretch)
{
    struct stretches *list = nsp_map_get_pointer(&gaps->lists, key);
    if (!list) {
        list = nsp_alloc(1, sizeof *list);
        nsp_map_put(&gaps->lists, key, (uintptr_t)list);
    }
    NSP_PUSH(list, stretch);
}

static int by_start(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return NSP_COMPARE(a->start_ns, b->start_ns);
}

void nsp_gaps_init(struct nsp_gaps *gaps, const struct nsp_summary *summary)
{
    *gaps = (struct nsp_gaps){0};
    NSP_EACH (gap, &summary->catalog->gaps) {
        struct stretch stretch = {nsp_ns_of_steps(gap->start_step, summary->step_ns),
                                  nsp_ns_of_steps(gap->end_step, summary->step_ns)};
        add(gaps, key_of(gap->pid, gap->tid), stretch);
        if (gap->tid)
            add(gaps, key_of(gap->pid, 0), stretch);
    }
    NSP_EACH_ENTRY (entry, &gaps->lists) {
        struct stretches *list = nsp_entry_pointer(entry);
        NSP_SORT(list, by_start);
        for (size_t i = 1; i < list->count; i++)
            list->items[i].end_ns = NSP_MAX(list->items[i].end_ns, list->items[i - 1].end_ns);
    }
}

void nsp_gaps_deinit(struct nsp_gaps *gaps)
{
    NSP_EACH_ENTRY (entry, &gaps->lists)
        NSP_RELEASE((struct stretches *)nsp_entry_pointer(entry));
    nsp_map_free_values(&gaps->lists);
}

/* A gap runs from the last event before it to just before the first after it. */
bool nsp_gaps_cut(const struct nsp_gaps *gaps, uint32_t pid, uint32_t tid, uint64_t start_ns,
                  uint64_t end_ns)
{
    const struct stretches *list = nsp_map_get_pointer(&gaps->lists, key_of(pid, tid));
    if (!list || list->items[0].start_ns >= end_ns)
        return false;
    size_t last = nsp_last_at_most(list->items, list->count, sizeof *list->items, end_ns - 1);
    return list->items[last].end_ns > start_ns;
}
