#include "inspect/anatomy.h"

#include "inspect/details.h"
#include "text/names.h"

/* Widens `lines` to take in the instruction at `address`, if that is in the same file. */
static void add_line(struct nsp_module_details *details, struct nsp_source_lines *lines,
                     uint64_t address)
{
    const char *file = NULL;
    uint32_t line = 0;
    if (!details->info || !nsp_debug_info_line(details->info, address, &file, &line))
        return;
    if (!lines->file)
        *lines = (struct nsp_source_lines){nsp_details_keep_file(details, file), line, line};
    if (strcmp(file, lines->file) != 0)
        return;
    lines->first = NSP_MIN(lines->first, line);
    lines->last = NSP_MAX(lines->last, line);
}

static void list_calls(struct nsp_anatomy *anatomy, struct nsp_module_details *details)
{
    const struct nsp_graph *graph = &anatomy->graph;
    NSP_EACH (block, &graph->blocks) {
        struct nsp_call_site site;
        if (!nsp_call_site_at(graph->map, graph->function, &graph->lines.items[block->last], &site))
            continue;
        struct nsp_made_name spare;
        const char *symbol = nsp_call_site_symbol(graph->map, &site, &spare);
        NSP_PUSH(&anatomy->calls, {.address = site.address,
                                   .target = site.target,
                                   .mangled_name = symbol ? nsp_strdup(symbol) : NULL,
                                   .name = symbol ? nsp_name_plain(symbol) : NULL,
                                   .route = site.route,
                                   .is_jump = site.is_jump});
        add_line(details, &NSP_LAST(&anatomy->calls).source, site.address);
    }
}

static void list_blocks(struct nsp_anatomy *anatomy, struct nsp_module_details *details)
{
    const struct nsp_graph *graph = &anatomy->graph;
    NSP_EACH (block, &graph->blocks) {
        uint32_t successors = block->end_edge - block->first_edge;
        NSP_PUSH(&anatomy->blocks,
                 {.name = nsp_block_name((uint32_t)anatomy->blocks.count),
                  .address = block->range.start,
                  .size = block->range.end - block->range.start,
                  .instructions = block->last - block->first + 1,
                  .loop = block->loop,
                  .successors = successors ? graph->edges.items + block->first_edge : NULL,
                  .successor_count = successors,
                  .is_header = block->traits & NSP_BLOCK_HEADER});
        for (uint32_t i = block->first; details->info && i <= block->last; i++)
            add_line(details, &NSP_LAST(&anatomy->blocks).source, graph->lines.items[i].address);
    }
}

static void list_loops(struct nsp_anatomy *anatomy, struct nsp_module_details *details)
{
    const struct nsp_graph *graph = &anatomy->graph;
    NSP_EACH (loop, &graph->loops) {
        NSP_PUSH(&anatomy->loops, {.name = nsp_loop_name(graph, (uint32_t)anatomy->loops.count),
                                   .address = graph->blocks.items[loop->header].range.start,
                                   .parent = loop->parent,
                                   .depth = loop->depth,
                                   .blocks = loop->blocks,
                                   .entries = loop->entries});
        add_line(details, &NSP_LAST(&anatomy->loops).source, loop->test);
    }
}

static void add_reasons(struct nsp_anatomy *anatomy, const struct nsp_insides *insides,
                        const struct nsp_inspected_function *function)
{
    NSP_EACH (loop, &anatomy->loops)
        loop->reason = function->reason;
    NSP_EACH (block, &anatomy->blocks)
        block->reason = function->reason;
    size_t count = 0;
    const struct nsp_inside *planned = nsp_insides_of(insides, function->index, &count);
    for (size_t i = 0; !function->reason && i < count; i++) {
        uint32_t block = nsp_graph_block_at(&anatomy->graph, planned[i].address);
        if (planned[i].kind == NSP_INSIDE_LOOP && anatomy->loops.count)
            anatomy->loops.items[anatomy->graph.blocks.items[block].loop].reason =
                planned[i].refusal;
        else if (planned[i].kind == NSP_INSIDE_BLOCK && anatomy->blocks.count)
            anatomy->blocks.items[block].reason = planned[i].refusal;
    }
}

static void pick_everywhere(struct nsp_record_options *options, const char *name)
{
    NSP_PUSH(&options->picks, {.glob = nsp_strdup("*"), .name = nsp_strdup(name), .matched = true});
    nsp_error_destroy(nsp_globs_add(&options->picked, "*"));
}

void nsp_anatomy_prepare(struct nsp_record_options *options, unsigned parts)
{
    if (parts & NSP_ANATOMY_LOOPS)
        pick_everywhere(options, "loops");
    if (parts & NSP_ANATOMY_BLOCKS) {
        pick_everywhere(options, "blocks");
        options->time_all = true;
    }
}

static void clear(struct nsp_anatomy *anatomy)
{
    NSP_EACH (call, &anatomy->calls) {
        free(call->mangled_name);
        free(call->name);
    }
    NSP_EACH (block, &anatomy->blocks)
        free(block->name);
    NSP_EACH (loop, &anatomy->loops)
        free(loop->name);
    anatomy->calls.count = anatomy->blocks.count = anatomy->loops.count = 0;
}

void nsp_anatomy_load(struct nsp_anatomy *anatomy, const struct nsp_inspected_module *module,
                      const struct nsp_inspected_function *function, unsigned parts)
{
    clear(anatomy);
    if (!parts || function->index == NSP_NO_FUNCTION)
        return;
    nsp_graph_load(&anatomy->graph, &module->details->map, function->index);
    if (parts & NSP_ANATOMY_CALLS)
        list_calls(anatomy, module->details);
    if (parts & (NSP_ANATOMY_BLOCKS | NSP_ANATOMY_LOOPS)) {
        nsp_graph_find_loops(&anatomy->graph);
        list_loops(anatomy, module->details);
    }
    if (parts & NSP_ANATOMY_BLOCKS)
        list_blocks(anatomy, module->details);
    add_reasons(anatomy, module->details->insides, function);
}

void nsp_anatomy_deinit(struct nsp_anatomy *anatomy)
{
    clear(anatomy);
    NSP_RELEASE(&anatomy->calls);
    NSP_RELEASE(&anatomy->blocks);
    NSP_RELEASE(&anatomy->loops);
    nsp_graph_deinit(&anatomy->graph);
}
