/* Works out from a function's graph what each of its blocks must do. mark_hooks.c does it. */
#include "patch/marks.h"

#include "x86/flags.h"

static const struct nsp_line *last_line(const struct nsp_graph *graph, uint32_t block)
{
    return &graph->lines.items[graph->blocks.items[block].last];
}

/* Whether control may leave for code that need not come back in the usual way. */
static bool may_not_return(const struct nsp_graph *graph, const struct nsp_line *line)
{
    struct nsp_call_site site;
    if (!nsp_call_site_at(graph->map, graph->function, line, &site))
        return line->insn.flow == NSP_FLOW_SYSCALL || line->insn.flow == NSP_FLOW_TRAP;
    if (site.is_jump || site.route != NSP_ROUTE_DIRECT || site.callee == NSP_NO_FUNCTION)
        return true;
    const struct nsp_function *callee = &graph->map->functions->items[site.callee];
    return !callee->is_leaf || callee->loads_stack || callee->hazard;
}

/* Spreads from each header until a block hands the count in, or control leaves its place. */
static void find_handovers(struct nsp_mark *marks, const struct nsp_graph *graph)
{
    NSP_AUTO_FREE bool *seen = nsp_alloc(graph->blocks.count, sizeof *seen);
    NSP_AUTO_VECTOR struct nsp_indices work = {0};
    for (uint32_t i = 0; i < graph->blocks.count; i++)
        if ((seen[i] = marks[i].traits & NSP_MARK_ITERATES))
            NSP_PUSH(&work, i);
    while (work.count) {
        uint32_t index = work.items[--work.count];
        if (may_not_return(graph, last_line(graph, index))) {
            marks[index].traits |= NSP_MARK_HANDS_IN;
            continue;
        }
        const struct nsp_basic_block *block = &graph->blocks.items[index];
        bool goes_anywhere = last_line(graph, index)->insn.flow == NSP_FLOW_JUMP_INDIRECT;
        uint32_t end = goes_anywhere ? (uint32_t)graph->blocks.count : block->end_edge;
        for (uint32_t i = goes_anywhere ? 0 : block->first_edge; i < end; i++) {
            uint32_t next = goes_anywhere ? i : graph->edges.items[i];
            if (seen[next] || marks[next].place != marks[index].place ||
                (goes_anywhere && !(graph->blocks.items[next].traits & NSP_BLOCK_POINTED_TO)))
                continue;
            seen[next] = true;
            NSP_PUSH(&work, next);
        }
    }
}

/* This trusts no guess of which jump table leads where. */
static void find_unsure(struct nsp_mark *marks, const struct nsp_graph *graph)
{
    uint32_t jumps_from = 0; /* The one place that has indirect jumps. */
    bool from_several = false;
    for (uint32_t i = 0; i < graph->blocks.count; i++) {
        const struct nsp_basic_block *block = &graph->blocks.items[i];
        const struct nsp_line *last = last_line(graph, i);
        if (last->insn.flow == NSP_FLOW_JUMP_INDIRECT && !(last->insn.traits & NSP_INSN_RIP)) {
            from_several |= jumps_from && jumps_from != marks[i].place;
            jumps_from = marks[i].place;
        }
        for (uint32_t edge = block->first_edge; edge < block->end_edge; edge++) {
            uint32_t next = graph->edges.items[edge];
            if (graph->blocks.items[next].traits & NSP_BLOCK_ENTERED &&
                marks[next].place != marks[i].place)
                marks[next].traits |= NSP_MARK_UNSURE;
        }
    }
    for (uint32_t i = 0; i < graph->blocks.count; i++) {
        const struct nsp_basic_block *block = &graph->blocks.items[i];
        if ((block->traits & NSP_BLOCK_ENTERED && marks[i].traits & NSP_MARK_IN_LOOP) ||
            nsp_address_set_has(&graph->map->flow->landing_pads, block->range.start) ||
            (block->traits & NSP_BLOCK_POINTED_TO &&
             (from_several || jumps_from != marks[i].place)))
            marks[i].traits |= NSP_MARK_UNSURE;
    }
}

void nsp_marks_add(struct nsp_marks *marks, const struct nsp_graph *graph, const uint32_t *places,
                   uint32_t outside)
{
    size_t first = marks->count;
    NSP_EACH (block, &graph->blocks) {
        uint32_t loop = block->loop;
        while (loop != NSP_NO_LOOP && !places[loop])
            loop = graph->loops.items[loop].parent;
        struct nsp_mark mark = {.address = block->range.start,
                                .function = graph->function,
                                .place = loop == NSP_NO_LOOP ? outside : places[loop],
                                .traits = loop == NSP_NO_LOOP ? 0 : NSP_MARK_IN_LOOP};
        const struct nsp_line *lines = graph->lines.items + block->first;
        if (block->traits & NSP_BLOCK_HEADER && loop == block->loop)
            mark.traits |= nsp_lines_allow_inc(lines, block->last - block->first + 1)
                               ? NSP_MARK_ITERATES | NSP_MARK_ALLOWS_INC
                               : NSP_MARK_ITERATES;
        if (nsp_insn_is_call(&graph->lines.items[block->last].insn))
            mark.traits |= NSP_MARK_CALLS;
        NSP_PUSH(marks, mark);
    }
    if (!outside || marks->count == first)
        return;
    find_handovers(marks->items + first, graph);
    find_unsure(marks->items + first, graph);
}
