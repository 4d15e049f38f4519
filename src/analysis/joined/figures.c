#include "analysis/joined/figures.h"

static uint64_t scaled_doubt(uint32_t amount, double scale)
{
    return amount == UINT32_MAX || !amount ? amount : NSP_MAX(nsp_scaled(amount, scale), 1);
}

static struct nsp_doubt doubt_scaled(struct nsp_doubt doubt, double scale)
{
    return nsp_doubt_of(scaled_doubt(doubt.ends, scale), scaled_doubt(doubt.waits, scale));
}

static void absorb_scaled(struct nsp_trie *into, uint32_t index, const struct nsp_node *from,
                          double scale)
{
    struct nsp_node node = *from;
    node.total = nsp_cost_scaled(node.total, scale);
    node.self = nsp_cost_scaled(node.self, scale);
    node.total_doubt = doubt_scaled(node.total_doubt, scale);
    node.self_doubt = doubt_scaled(node.self_doubt, scale);
    node.durations = (struct nsp_histogram){0};
    nsp_trie_absorb(into, index, &node);
    nsp_histogram_merge_scaled(&into->nodes.items[index].durations, &from->durations, scale,
                               &into->histogram_memory);
}

bool nsp_trie_add_part(struct nsp_trie *into, const struct nsp_trie *part,
                       const struct nsp_translation *translation)
{
    const struct nsp_node *nodes = part->nodes.items;
    for (size_t i = 1; i < part->nodes.count; i++)
        if (nodes[i].function != NSP_TRIE_FOLDED &&
            nodes[i].function >= translation->function_count)
            return false;
    NSP_AUTO_FREE uint32_t *places = nsp_alloc(part->nodes.count, sizeof *places);
    for (size_t i = 1; i < part->nodes.count; i++) {
        uint32_t function = nodes[i].function == NSP_TRIE_FOLDED
                                ? NSP_TRIE_FOLDED
                                : translation->functions[nodes[i].function];
        places[i] = nsp_trie_child(into, places[nodes[i].parent], function);
        absorb_scaled(into, places[i], &nodes[i], nsp_translation_scale(translation));
    }
    into->folded_paths += part->folded_paths;
    into->folded_calls += part->folded_calls;
    return true;
}

static struct nsp_absence absence_scaled(struct nsp_absence absence, double scale)
{
    return (struct nsp_absence){nsp_scaled(absence.steps, scale),
                                nsp_scaled(absence.blocked_steps, scale), absence.blocks};
}

void nsp_function_table_add_part(struct nsp_function_table *into,
                                 const struct nsp_function_table *part,
                                 const struct nsp_translation *translation)
{
    double scale = nsp_translation_scale(translation);
    for (size_t i = 1; i < part->rows.nodes.count; i++) {
        const struct nsp_node *row = &part->rows.nodes.items[i];
        uint32_t function = translation->functions[row->function];
        nsp_function_table_cover(into, function);
        absorb_scaled(&into->rows, nsp_trie_child(&into->rows, NSP_TRIE_ROOT, function), row,
                      scale);
        nsp_histogram_merge_scaled(&into->raw.items[function], &part->raw.items[row->function],
                                   scale, &into->raw_memory);
        struct nsp_off_cpu off_cpu = nsp_function_table_off_cpu(part, row->function);
        nsp_function_table_add_off_cpu(into, function,
                                       (struct nsp_off_cpu){absence_scaled(off_cpu.total, scale),
                                                            absence_scaled(off_cpu.self, scale)});
    }
}
