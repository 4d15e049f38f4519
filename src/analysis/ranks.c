#include "analysis/ranks.h"

#include <stdio.h>

#include "base/bytes.h"
#include "base/map.h"
#include "text/text.h"

#define AFTER_RANK ": "

static int compare_numbers(const void *left, const void *right)
{
    return NSP_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void put_run(struct nsp_bytes *list, uint32_t first, uint32_t last)
{
    char run[32];
    int length = sprintf(run, "%s%u", list->count ? ", " : "", first);
    if (last != first)
        length += sprintf(run + length, "-%u", last);
    nsp_put_bytes(list, run, (size_t)length);
}

static char *name_runs(struct nsp_bytes *list, bool is_one_rank)
{
    nsp_put_string(list, "");
    return nsp_format("rank%s %s", is_one_rank ? "" : "s", (const char *)list->items);
}

char *nsp_ranks_text(struct nsp_numbers *ranks)
{
    NSP_SORT(ranks, compare_numbers);
    const uint32_t *items = ranks->items;
    NSP_AUTO_VECTOR struct nsp_bytes list = {0};
    for (size_t first = 0, last = 0; first < ranks->count; first = ++last) {
        while (last + 1 < ranks->count && items[last + 1] - items[last] <= 1)
            last++;
        put_run(&list, items[first], items[last]);
    }
    return name_runs(&list, ranks->count && items[0] == NSP_LAST(ranks));
}

char *nsp_other_ranks_text(struct nsp_numbers *ranks, uint32_t size, uint32_t *count)
{
    NSP_PUSH(ranks, size);
    NSP_SORT(ranks, compare_numbers);
    NSP_AUTO_VECTOR struct nsp_bytes list = {0};
    *count = 0;
    for (uint64_t i = 0, next = 0; next < size; next = ranks->items[i++] + UINT64_C(1))
        if (ranks->items[i] > next) {
            put_run(&list, (uint32_t)next, ranks->items[i] - 1);
            *count += ranks->items[i] - (uint32_t)next;
        }
    return name_runs(&list, *count == 1);
}

void nsp_ranks_label_threads(struct nsp_catalog *catalog, int64_t fallback)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_pid = {0};
    NSP_EACH (rank, &catalog->ranks) {
        nsp_map_put(&by_pid, rank->pid, rank->rank + UINT64_C(1));
        fallback = rank->pid ? fallback : rank->rank;
    }
    NSP_EACH (thread, &catalog->threads) {
        int64_t rank = (int64_t)nsp_map_get(&by_pid, thread->pid) - 1;
        if (thread->has_rank || (rank < 0 && fallback < 0))
            continue;
        thread->has_rank = true;
        thread->rank = (uint32_t)(rank < 0 ? fallback : rank);
        NSP_AUTO_FREE char *own = thread->name;
        thread->name = nsp_format("rank %u" AFTER_RANK "%s", thread->rank, own);
    }
}

const char *nsp_thread_own_name(const struct nsp_trace_thread *thread)
{
    return thread->has_rank ? strstr(thread->name, AFTER_RANK) + strlen(AFTER_RANK) : thread->name;
}
