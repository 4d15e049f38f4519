/* Finds each block's successors. flow_links.c knows only where some jump table leads; a function
 * with two switches needs to know which, or the second would seem to loop back to the first. */
#include "binary/graph.h"

enum {
    LOOK_BACK = 12
};

/* A `lea table(%rip), %reg`, or a `jmp *table(,%index,8)` with no register. */
struct table {
    uint64_t address;
    uint32_t line;
    int reg;
};

struct finder {
    struct nsp_graph *graph;
    struct NSP_VECTOR(struct table) tables; /* By address. */
    struct nsp_landing_pads pads;
    struct nsp_indices unresolved; /* Blocks that end in a jump through no table that was found. */
    uint32_t *listed_by;           /* For each block: 1 + the last whose table has it. */
};

static int compare_tables(const void *left, const void *right)
{
    const struct table *a = left, *b = right;
    return NSP_COMPARE(a->address, b->address);
}

static bool jumps_through_table(const struct nsp_line *line)
{
    return line->insn.flow == NSP_FLOW_JUMP_INDIRECT &&
           nsp_insn_indexes_table(&line->insn, line->code);
}

static void list_tables(struct finder *finder)
{
    const struct nsp_listing *lines = &finder->graph->lines;
    for (uint32_t i = 0; i < lines->count; i++) {
        const struct nsp_line *line = &lines->items[i];
        if (line->insn.traits & NSP_INSN_RIP && nsp_insn_is_lea(&line->insn))
            NSP_PUSH(&finder->tables,
                     {nsp_line_operand(line), i, nsp_insn_reg(&line->insn, line->code)});
        else if (jumps_through_table(line))
            NSP_PUSH(&finder->tables,
                     {(uint64_t)nsp_insn_disp(&line->insn, line->code), i, NSP_NO_REGISTER});
    }
    NSP_SORT(&finder->tables, compare_tables);
}

static void add_edge(struct nsp_graph *graph, uint32_t block)
{
    if (block != NSP_NO_BLOCK)
        NSP_PUSH(&graph->edges, block);
}

/* Reads entries until the next table, or one that is no block's start. Returns whether it had any.
 */
static bool follow_table(struct finder *finder, uint32_t from, const struct table *table)
{
    struct nsp_graph *graph = finder->graph;
    const struct table *next = table, *end = finder->tables.items + finder->tables.count;
    while (next < end && next->address == table->address)
        next++;
    struct nsp_reader reader = nsp_elf_reader_at(graph->map->functions->elf, table->address);
    if (next < end)
        reader.size = NSP_MIN(reader.size, next->address - table->address);
    size_t size = table->reg == NSP_NO_REGISTER ? 8 : 4;
    bool found = false;
    while (nsp_reader_left(&reader) >= size) {
        uint64_t entry = nsp_read_fixed(&reader, size);
        uint64_t target = size == 8 ? entry : table->address + (uint64_t)(int32_t)entry;
        if (target == graph->map->functions->items[graph->function].end)
            continue; /* clang's mark of an impossible case. */
        uint32_t block = nsp_graph_block_at(graph, target);
        if (block == NSP_NO_BLOCK || graph->blocks.items[block].range.start != target)
            break;
        if (finder->listed_by[block] != from + 1)
            add_edge(graph, block);
        finder->listed_by[block] = from + 1;
        found = true;
    }
    return found;
}

/* The base register of the `movslq (%base,%index,4), %reg` before the jump at `at`. */
static int find_base(const struct nsp_listing *lines, uint32_t at)
{
    for (uint32_t i = at; i-- > 0 && at - i <= LOOK_BACK;) {
        const struct nsp_line *line = &lines->items[i];
        const uint8_t *modrm = line->code + line->insn.modrm_at;
        if (line->insn.flow != NSP_FLOW_NEXT)
            break;
        if (nsp_insn_is(&line->insn, 0x63) && *modrm < 0xc0 && (*modrm & 7) == 4 &&
            modrm[1] >> 6 == 2)
            return (modrm[1] & 7) | (line->insn.rex & 1) << 3;
    }
    return NSP_NO_REGISTER;
}

/* A table's address is taken just before its jump, or else once, ahead of the loop that holds the
 * jump. Such a table is known by its register and by being nobody else's. */
static bool is_used_at_once(const struct nsp_listing *lines, const struct table *table)
{
    for (uint32_t i = table->line; i < lines->count && i - table->line <= LOOK_BACK; i++)
        if (lines->items[i].insn.flow != NSP_FLOW_NEXT &&
            lines->items[i].insn.flow != NSP_FLOW_BRANCH)
            return lines->items[i].insn.flow == NSP_FLOW_JUMP_INDIRECT;
    return false;
}

static bool follow_tables(struct finder *finder, uint32_t from)
{
    const struct nsp_listing *lines = &finder->graph->lines;
    uint32_t jump = finder->graph->blocks.items[from].last;
    int base = find_base(lines, jump);
    const struct table *near = NULL, *before = NULL;
    NSP_EACH (table, &finder->tables) {
        if (table->line > jump || (table->reg == NSP_NO_REGISTER && table->line != jump))
            continue;
        bool fits = base == NSP_NO_REGISTER || table->reg == base;
        if (fits && jump - table->line <= LOOK_BACK && (!near || table->line > near->line))
            near = table;
    }
    if (near && follow_table(finder, from, near))
        return true;
    for (uint32_t limit = jump; base != NSP_NO_REGISTER; limit = before->line) {
        before = NULL;
        NSP_EACH (table, &finder->tables)
            if (table->reg == base && table->line < limit && !is_used_at_once(lines, table) &&
                (!before || table->line > before->line))
                before = table;
        if (!before)
            break;
        if (follow_table(finder, from, before))
            return true;
    }
    return false;
}

static int compare_pads(const void *left, const void *right)
{
    return nsp_compare_ranges(&((const struct nsp_landing_pad *)left)->calls,
                              &((const struct nsp_landing_pad *)right)->calls);
}

static void list_pads(struct finder *finder)
{
    const struct nsp_code_map *map = finder->graph->map;
    NSP_EACH_PART (part, map, finder->graph->function) {
        const struct nsp_fde *fde =
            nsp_functions_fde(map->functions, map->functions->items[part].start);
        if (fde)
            nsp_fde_landing_pads(map->functions->elf, fde, &finder->pads);
    }
    NSP_SORT(&finder->pads, compare_pads);
}

static void add_throw(struct finder *finder, const struct nsp_line *call)
{
    const struct nsp_landing_pads *pads = &finder->pads;
    size_t at = nsp_last_at_most(pads->items, pads->count, sizeof *pads->items, call->address);
    if (pads->count && nsp_range_holds(pads->items[at].calls, call->address))
        add_edge(finder->graph, nsp_graph_block_at(finder->graph, pads->items[at].address));
}

/* Such jumps, as of `goto *`, may lead to any place that is pointed to and in no table. They share
 * one list. */
static void join_unresolved(struct finder *finder)
{
    struct nsp_graph *graph = finder->graph;
    uint32_t first = (uint32_t)graph->edges.count;
    for (uint32_t i = 0; finder->unresolved.count && i < graph->blocks.count; i++)
        if (graph->blocks.items[i].traits & NSP_BLOCK_POINTED_TO && !finder->listed_by[i])
            add_edge(graph, i);
    NSP_EACH (index, &finder->unresolved) {
        graph->blocks.items[*index].first_edge = first;
        graph->blocks.items[*index].end_edge = (uint32_t)graph->edges.count;
    }
}

void nsp_graph_find_edges(struct nsp_graph *graph)
{
    NSP_AUTO_FREE uint32_t *listed_by = nsp_alloc(graph->blocks.count, sizeof *listed_by);
    struct finder finder = {.graph = graph, .listed_by = listed_by};
    bool has_tables = false;
    list_pads(&finder);
    for (uint32_t i = 0; i < graph->blocks.count; i++) {
        struct nsp_basic_block *block = &graph->blocks.items[i];
        const struct nsp_line *last = &graph->lines.items[block->last];
        block->first_edge = (uint32_t)graph->edges.count;
        if (nsp_graph_falls_through(graph, i))
            add_edge(graph, i + 1);
        if (nsp_insn_is_call(&last->insn)) {
            add_throw(&finder, last);
        } else if (nsp_insn_is_relative(&last->insn)) {
            add_edge(graph, nsp_graph_block_at(graph, nsp_line_target(last)));
        } else if (last->insn.flow == NSP_FLOW_JUMP_INDIRECT &&
                   !(last->insn.traits & NSP_INSN_RIP)) {
            if (!has_tables)
                list_tables(&finder);
            has_tables = true;
            if (!follow_tables(&finder, i))
                NSP_PUSH(&finder.unresolved, i);
        }
        block->end_edge = (uint32_t)graph->edges.count;
    }
    join_unresolved(&finder);
    NSP_RELEASE(&finder.tables);
    NSP_RELEASE(&finder.pads);
    NSP_RELEASE(&finder.unresolved);
}
