/* Cuts a function into blocks. graph_edges.c joins them, and graph_loops.c finds the loops. */
#include "binary/graph.h"

enum {
    BRANCHED_TO = 1 << 7 /* Beside enum nsp_block_trait, in line_traits. */
};

/* The last of the graph's lines or blocks that starts at or before `address`: the first `own` of
 * them are sorted, and so are the rest. */
static size_t find_either(const struct nsp_graph *graph, const void *items, size_t own,
                          size_t count, size_t size, uint64_t address)
{
    const struct nsp_function *function = &graph->map->functions->items[graph->function];
    if (own == count || (address >= function->start && address < function->end))
        return nsp_last_at_most(items, own, size, address);
    return own + nsp_last_at_most((const char *)items + own * size, count - own, size, address);
}

uint32_t nsp_graph_block_at(const struct nsp_graph *graph, uint64_t address)
{
    if (!graph->blocks.count)
        return NSP_NO_BLOCK;
    size_t at = find_either(graph, graph->blocks.items, graph->own_blocks, graph->blocks.count,
                            sizeof *graph->blocks.items, address);
    return nsp_range_holds(graph->blocks.items[at].range, address) ? (uint32_t)at : NSP_NO_BLOCK;
}

static void mark_targets(struct nsp_graph *graph)
{
    const struct nsp_line *lines = graph->lines.items;
    NSP_EACH (line, &graph->lines) {
        if (!nsp_insn_is_relative(&line->insn) || line->insn.flow == NSP_FLOW_CALL)
            continue;
        uint64_t target = nsp_line_target(line);
        size_t at =
            find_either(graph, lines, graph->own_lines, graph->lines.count, sizeof *lines, target);
        if (target - lines[at].address < lines[at].insn.length)
            graph->line_traits.items[at] |= BRANCHED_TO;
    }
}

/* A line after which control does not simply go on. A system call may not come back. */
static bool ends_block(const struct nsp_line *line)
{
    return line->insn.flow != NSP_FLOW_NEXT;
}

static bool falls_through(const struct nsp_graph *graph, const struct nsp_line *line)
{
    return !nsp_insn_ends_flow(&line->insn) && !nsp_insn_is_ud2(&line->insn) &&
           !(nsp_insn_is_call(&line->insn) && nsp_call_never_returns(graph->map, line));
}

static void cut_blocks(struct nsp_graph *graph, bool jumps_indirectly)
{
    const struct nsp_flow_map *flow = graph->map->flow;
    bool is_open = false, in_padding = false;
    for (uint32_t i = 0; i < graph->lines.count; i++) {
        const struct nsp_line *line = &graph->lines.items[i];
        unsigned traits = graph->line_traits.items[i];
        if (!i || nsp_address_set_bits(&flow->entered, line->address, line->insn.length))
            traits |= NSP_BLOCK_ENTERED;
        if (i && jumps_indirectly && nsp_address_set_has(&flow->pointed_to, line->address))
            traits |= NSP_BLOCK_POINTED_TO;
        bool adjoins = i && i != graph->own_lines && nsp_line_end(line - 1) == line->address;
        if (!traits && nsp_insn_is_filler(&line->insn) &&
            (in_padding || !adjoins || (!is_open && !falls_through(graph, line - 1)))) {
            in_padding = true;
            continue;
        }
        /* An endbr64 only marks the place that follows it. */
        bool after_marker = is_open && NSP_LAST(&graph->blocks).first == i - 1 &&
                            line[-1].insn.traits & NSP_INSN_ENDBR;
        if (!is_open || !adjoins || (traits && !after_marker))
            NSP_PUSH(&graph->blocks,
                     {.range.start = line->address, .first = i, .loop = NSP_NO_LOOP});
        struct nsp_basic_block *block = &NSP_LAST(&graph->blocks);
        block->traits |= (uint8_t)(traits & ~(unsigned)BRANCHED_TO);
        block->range.end = nsp_line_end(line);
        block->last = i;
        graph->own_blocks = i < graph->own_lines ? graph->blocks.count : graph->own_blocks;
        is_open = !ends_block(line);
        in_padding = false;
    }
}

void nsp_graph_load(struct nsp_graph *graph, const struct nsp_code_map *map, uint32_t index)
{
    const struct nsp_function *function = &map->functions->items[index];
    graph->map = map;
    graph->function = index;
    graph->lines.count = graph->blocks.count = graph->edges.count = graph->loops.count = 0;
    graph->own_blocks = 0;
    nsp_code_map_decode(map, index, &graph->lines);
    graph->own_lines = graph->lines.count;
    while (graph->own_lines && graph->lines.items[graph->own_lines - 1].address - function->start >=
                                   function->end - function->start)
        graph->own_lines--;
    if (!graph->own_lines)
        return;
    NSP_RESERVE(&graph->line_traits, graph->lines.count);
    memset(graph->line_traits.items, 0, graph->lines.count);
    bool jumps_indirectly = false;
    NSP_EACH_PART (part, map, index)
        jumps_indirectly |= map->functions->items[part].jumps_indirectly;
    mark_targets(graph);
    cut_blocks(graph, jumps_indirectly);
}

bool nsp_graph_falls_through(const struct nsp_graph *graph, uint32_t block)
{
    const struct nsp_basic_block *blocks = graph->blocks.items;
    if (block + 1 == graph->blocks.count ||
        blocks[block + 1].range.start != blocks[block].range.end)
        return false;
    /* If nothing else leads to what follows a call, the compiler did not know it for endless. */
    const struct nsp_line *last = &graph->lines.items[blocks[block].last];
    bool is_orphan =
        !blocks[block + 1].traits && !graph->line_traits.items[blocks[block + 1].first];
    return (is_orphan && nsp_insn_is_call(&last->insn)) || falls_through(graph, last);
}

void nsp_graph_deinit(struct nsp_graph *graph)
{
    NSP_RELEASE(&graph->lines);
    NSP_RELEASE(&graph->blocks);
    NSP_RELEASE(&graph->edges);
    NSP_RELEASE(&graph->loops);
    NSP_RELEASE(&graph->line_traits);
}

char *nsp_loop_name(const struct nsp_graph *graph, uint32_t loop)
{
    char *numbers = nsp_format("%u", graph->loops.items[loop].number);
    while ((loop = graph->loops.items[loop].parent) != NSP_NO_LOOP) {
        NSP_AUTO_FREE char *inner = numbers;
        numbers = nsp_format("%u.%s", graph->loops.items[loop].number, inner);
    }
    NSP_AUTO_FREE char *all = numbers;
    return nsp_format("loop_%s", all);
}

char *nsp_block_name(uint32_t block)
{
    return nsp_format("bb_%u", block + 1);
}
