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

char *nsp_ranks_text(struct nsp_numbers *ranks)
{
    NSP_SORT(ranks, compare_numbers);
    const uint32_t *items = ranks->items;
    NSP_AUTO_VECTOR struct nsp_bytes list = {0};
    for (size_t first = 0, last = 0; first < ranks->count; first = ++last) {
        while (last + 1 < ranks->count && items[last + 1] - items[last] <= 1)
            last++;
        char run[32];
        int length = sprintf(run, "%s%u", first ? ", " : "", items[first]);
        if (items[last] != items[first])
            length += sprintf(run + length, "-%u", items[last]);
        nsp_put_bytes(&list, run, (size_t)length);
    }
    nsp_put_string(&list, "");
    bool one = ranks->count && items[0] == NSP_LAST(ranks);
    return nsp_format("rank%s %s", one ? "" : "s", (const char *)list.items);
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
