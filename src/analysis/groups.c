#include "analysis/groups.h"

#include <math.h>

#include "analysis/trie_order.h"

/* `numbers` has each function's group, counted from 1. */
static void add_totals(struct nsp_groups *groups, const uint32_t *numbers,
                       const struct nsp_trie *tree, const struct nsp_summary *summary,
                       enum nsp_times times)
{
    NSP_AUTO_FREE struct nsp_place *order = nsp_trie_order(tree);
    NSP_AUTO_FREE uint32_t *covered = nsp_alloc(groups->count + 1, sizeof *covered);
    NSP_CLEANUP(nsp_trie_deinit) struct nsp_trie sums = {0};
    for (size_t i = 0; i < groups->count; i++)
        nsp_trie_append(&sums, NSP_TRIE_ROOT, NSP_TRIE_FOLDED);
    for (uint32_t place = 1; place < tree->nodes.count; place++) {
        uint32_t function = tree->nodes.items[order[place].node].function;
        uint32_t number = function == NSP_TRIE_FOLDED ? 0 : numbers[function];
        if (!number)
            continue;
        struct nsp_node share = nsp_trie_share(tree, order, place, &covered[number]);
        share.durations = (struct nsp_histogram){0};
        nsp_trie_absorb(&sums, number, &share);
    }

    for (size_t i = 0; i < groups->count; i++) {
        struct nsp_figures *figures = &groups->items[i].figures;
        struct nsp_figures seen = nsp_figures_of_node(&sums.nodes.items[i + 1], summary, times);
        groups->items[i].partial = seen.calls < figures->calls && figures->timed;
        figures->total_ns = fmax(fmax(seen.total_ns, figures->total_ns), figures->self_ns);
        figures->instructions =
            NSP_MAX(NSP_MAX(seen.instructions, figures->instructions), figures->self_instructions);
        figures->samples = NSP_MAX(NSP_MAX(seen.samples, figures->samples), figures->self_samples);
        figures->total_error_ns = fmax(seen.total_error_ns, figures->total_error_ns);
        figures->overhead_dominates = seen.overhead_dominates;
    }
}

struct nsp_groups nsp_group_functions(enum nsp_grouping grouping,
                                      const struct nsp_function_rows *functions,
                                      const struct nsp_trie *tree,
                                      const struct nsp_summary *summary, enum nsp_times times)
{
    const struct nsp_catalog *catalog = summary->catalog;
    struct nsp_groups groups = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_path = {0};
    NSP_AUTO_FREE uint32_t *numbers = nsp_alloc(catalog->functions.count, sizeof *numbers);
    NSP_EACH (row, functions) {
        const struct nsp_trace_function *function = &catalog->functions.items[row->function];
        const char *path = grouping == NSP_GROUP_BY_FILE
                               ? function->file
                               : catalog->modules.items[function->module].path;
        uint64_t key = nsp_map_key_of(path), number = nsp_map_get(&by_path, key);
        if (!number || !groups.items) {
            NSP_PUSH(&groups, {.path = path});
            nsp_map_put(&by_path, key, number = groups.count);
        }
        numbers[row->function] = (uint32_t)number;
        struct nsp_group *group = &groups.items[number - 1];
        group->functions++;
        nsp_figures_add_own(&group->figures, &row->figures);
        /* However the tree is folded, the group's total is at least that of any one function. */
        group->figures.instructions =
            NSP_MAX(group->figures.instructions, row->figures.instructions);
        group->figures.samples = NSP_MAX(group->figures.samples, row->figures.samples);
        if (row->figures.total_ns > group->figures.total_ns) {
            group->figures.total_ns = row->figures.total_ns;
            group->figures.total_error_ns = row->figures.total_error_ns;
        }
    }
    add_totals(&groups, numbers, tree, summary, times);
    return groups;
}
