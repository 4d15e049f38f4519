#include <inttypes.h>

#include "cli/list/list_functions.h"
#include "cli/output/table.h"
#include "text/text.h"
#include "text/units.h"

#define ADDRESS_COLUMN                                                                             \
    {                                                                                              \
        .title = "address", .style = NSP_STYLE_DIM, .drop_order = 2                                \
    }
#define SOURCE_COLUMN                                                                              \
    {                                                                                              \
        .title = "source", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_DIM, .drop_order = 1        \
    }
#define REASON_COLUMN                                                                              \
    {                                                                                              \
        .title = "not instrumentable", .kind = NSP_COLUMN_TEXT, .style = NSP_STYLE_WARNING         \
    }

static void add_address(struct nsp_table *table, uint64_t address)
{
    struct nsp_text cell;
    snprintf(cell.text, sizeof cell.text, "%" PRIx64, address);
    nsp_table_add(table, cell.text);
}

static void add_count(struct nsp_table *table, uint64_t count)
{
    nsp_table_add(table, nsp_format_count(count).text);
}

static void add_source(struct nsp_table *table, struct nsp_source_lines lines)
{
    NSP_AUTO_FREE char *cell = NULL;
    if (lines.file)
        nsp_text_append(&cell, "", "%s:%u", basename(lines.file), lines.first);
    if (lines.last > lines.first)
        nsp_text_append(&cell, "-", "%u", lines.last);
    nsp_table_add(table, cell ? cell : "");
}

static void print_functions(const struct nsp_terminal *terminal,
                            const struct nsp_inspected_module *module)
{
    static const struct nsp_column columns[] = {
        ADDRESS_COLUMN,
        {.title = "size", .drop_order = 3},
        {.title = "blocks", .drop_order = 4},
        {.title = "function", .kind = NSP_COLUMN_NAME, .wanted_width = 32},
        SOURCE_COLUMN,
        REASON_COLUMN};
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (function, &module->functions) {
        add_address(table, function->address);
        add_count(table, function->size);
        add_count(table, function->blocks);
        nsp_table_add(table, function->name);
        add_source(table, (struct nsp_source_lines){function->file, function->line, 0});
        nsp_table_add(table, function->reason ? function->reason : "");
    }
    nsp_table_finish(table);
}

static void print_calls(const struct nsp_terminal *terminal, const struct nsp_anatomy *anatomy)
{
    static const struct nsp_column columns[] = {
        ADDRESS_COLUMN,
        {.title = "calls", .kind = NSP_COLUMN_NAME, .wanted_width = 32},
        {.title = "via", .kind = NSP_COLUMN_TEXT},
        SOURCE_COLUMN};
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (call, &anatomy->calls) {
        NSP_AUTO_FREE char *route =
            nsp_format("%s%s", nsp_route_name(call->route), call->is_jump ? ", tail" : "");
        add_address(table, call->address);
        nsp_table_add(table, call->name ? call->name : "?");
        nsp_table_add(table, route);
        add_source(table, call->source);
    }
    nsp_table_finish(table);
}

static void print_loops(const struct nsp_terminal *terminal, const struct nsp_anatomy *anatomy)
{
    static const struct nsp_column columns[] = {
        ADDRESS_COLUMN,      {.title = "loop", .kind = NSP_COLUMN_TEXT},
        {.title = "blocks"}, {.title = "entries"},
        SOURCE_COLUMN,       REASON_COLUMN};
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (loop, &anatomy->loops) {
        NSP_AUTO_FREE char *indent = nsp_format("%*s", 2 * ((int)loop->depth - 1), "");
        add_address(table, loop->address);
        nsp_table_add_prefixed(table, indent, loop->name);
        add_count(table, loop->blocks);
        nsp_table_add(table, loop->entries > 1 ? nsp_format_count(loop->entries).text : "");
        add_source(table, loop->source);
        nsp_table_add(table, loop->reason ? loop->reason : "");
    }
    nsp_table_finish(table);
}

static void print_blocks(const struct nsp_terminal *terminal, const struct nsp_anatomy *anatomy)
{
    enum {
        MOST_SUCCESSORS = 4
    };
    static const struct nsp_column columns[] = {
        ADDRESS_COLUMN,
        {.title = "block", .kind = NSP_COLUMN_TEXT},
        {.title = "size", .drop_order = 4},
        {.title = "in", .kind = NSP_COLUMN_TEXT},
        SOURCE_COLUMN,
        {.title = "leads to", .kind = NSP_COLUMN_TEXT, .drop_order = 3},
        REASON_COLUMN};
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (block, &anatomy->blocks) {
        NSP_AUTO_FREE char *next = NULL;
        for (uint32_t i = 0; i < NSP_MIN(block->successor_count, MOST_SUCCESSORS); i++)
            nsp_text_append(&next, " ", "%s", anatomy->blocks.items[block->successors[i]].name);
        if (block->successor_count > MOST_SUCCESSORS)
            nsp_text_append(&next, " ", "and %u more", block->successor_count - MOST_SUCCESSORS);
        add_address(table, block->address);
        nsp_table_add(table, block->name);
        add_count(table, block->size);
        nsp_table_add(table,
                      block->loop == NSP_NO_LOOP ? "" : anatomy->loops.items[block->loop].name);
        add_source(table, block->source);
        nsp_table_add(table, next ? next : "");
        nsp_table_add(table, block->reason ? block->reason : "");
    }
    nsp_table_finish(table);
}

/* Returns whether any function has those parts. */
static bool print_anatomies(const struct nsp_terminal *terminal,
                            const struct nsp_inspected_module *module, unsigned parts)
{
    NSP_CLEANUP(nsp_anatomy_deinit) struct nsp_anatomy anatomy = {0};
    bool any = false;
    NSP_EACH (function, &module->functions) {
        nsp_anatomy_load(&anatomy, module, function, parts);
        if (!anatomy.calls.count && !anatomy.loops.count && !anatomy.blocks.count)
            continue;
        any = true;
        nsp_terminal_blank_line(terminal);
        nsp_terminal_line(terminal, NSP_STYLE_ACCENT, "%s", function->name);
        if (function->reason)
            nsp_terminal_say(terminal, NSP_STYLE_WARNING, "Not instrumentable: %s.",
                             function->reason);
        if (anatomy.calls.count)
            print_calls(terminal, &anatomy);
        if (anatomy.loops.count && parts & NSP_ANATOMY_LOOPS)
            print_loops(terminal, &anatomy);
        if (anatomy.blocks.count)
            print_blocks(terminal, &anatomy);
    }
    return any;
}

static void print_heading(const struct nsp_terminal *terminal,
                          const struct nsp_inspected_module *module)
{
    size_t refused = 0, count = module->functions.count;
    NSP_EACH (function, &module->functions)
        refused += function->reason != NULL;
    NSP_AUTO_FREE char *heading = nsp_strdup(module->path);
    if (module->shared)
        nsp_text_append(&heading, ", ", "a shared library");
    if (module->is_loaded && module->bias)
        nsp_text_append(&heading, ", ", "loaded at %#" PRIx64, module->bias);
    nsp_text_append(&heading, ": ", "%s function%s", nsp_format_count(count).text,
                    nsp_plural(count));
    if (refused)
        nsp_text_append(&heading, ", ", "%s not instrumentable", nsp_format_count(refused).text);
    nsp_terminal_say(terminal, NSP_STYLE_BOLD, "%s", heading);
}

void nsp_list_print_tables(const struct nsp_terminal *terminal,
                           const struct nsp_inspection *inspection, unsigned parts)
{
    NSP_EACH (module, &inspection->modules) {
        if (module != inspection->modules.items)
            nsp_terminal_blank_line(terminal);
        print_heading(terminal, module);
        if (!parts)
            print_functions(terminal, module);
        else if (!print_anatomies(terminal, module, parts) && module->functions.count)
            nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "None has any %s.",
                             parts == NSP_ANATOMY_LOOPS   ? "loops"
                             : parts == NSP_ANATOMY_CALLS ? "calls"
                                                          : "of those parts");
    }
}
