/* Describes the selected functions of one module. */
#include "base/interning.h"
#include "binary/graph.h"
#include "inspect/details.h"
#include "record/sites/selection.h"
#include "text/names.h"

const char *nsp_details_keep_file(struct nsp_module_details *details, const char *file)
{
    return nsp_intern(&details->files, file);
}

/* One thread's share: the listed functions whose indices are from `first` up to `end`. */
struct piece {
    struct nsp_inspected_module *listed;
    uint32_t first, end;
    struct nsp_strings names;
};

static const char *keep(struct piece *piece, char *name)
{
    NSP_PUSH(&piece->names, name);
    return name;
}

static void describe_piece(void *item)
{
    struct piece *piece = item;
    const struct nsp_code_map *map = &piece->listed->details->map;
    NSP_CLEANUP(nsp_graph_deinit) struct nsp_graph graph = {0};
    NSP_EACH (listed, &piece->listed->functions) {
        if (listed->index < piece->first || listed->index >= piece->end)
            continue;
        const struct nsp_function *function = &map->functions->items[listed->index];
        struct nsp_made_name spare;
        const char *symbol = nsp_function_name(function, &spare);
        listed->mangled_name = function->name_count ? symbol : keep(piece, nsp_strdup(symbol));
        listed->name = keep(piece, nsp_name_plain(symbol));
        listed->typed_name = keep(piece, nsp_name_typed(symbol));
        NSP_EACH_PART (part, map, listed->index)
            listed->size += map->functions->items[part].end - map->functions->items[part].start;
        nsp_graph_load(&graph, map, listed->index);
        listed->blocks = (uint32_t)graph.blocks.count;
    }
}

static void describe(struct nsp_inspected_module *listed)
{
    struct nsp_module_details *details = listed->details;
    uint32_t bounds[NSP_MOST_WORKERS + 1];
    struct piece pieces[NSP_MOST_WORKERS];
    size_t count = nsp_functions_share_out(details->map.functions, bounds);
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct piece){.listed = listed, .first = bounds[i], .end = bounds[i + 1]};
    nsp_parallel_run(describe_piece, pieces, count, sizeof *pieces);
    for (struct piece *piece = pieces; piece < pieces + count; piece++) {
        NSP_EACH (name, &piece->names)
            NSP_PUSH(&details->names, *name);
        NSP_RELEASE(&piece->names);
    }
    NSP_EACH (function, &listed->functions) {
        const char *file = NULL;
        if (details->info &&
            nsp_debug_info_locate(details->info, function->address, &file, &function->line))
            function->file = nsp_details_keep_file(details, file);
    }
}

static void add_planned(struct nsp_inspected_module *listed, const struct nsp_module *module)
{
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const struct nsp_plan_function *planned = &module->plan.functions[i];
        if (planned->treatment || planned->refusal)
            NSP_PUSH(&listed->functions, {.address = module->functions.items[i].start,
                                          .reason = planned->refusal,
                                          .counted = planned->treatment == NSP_COUNTED,
                                          .index = i});
    }
}

/* A module that is left whole has not had its functions chosen, nor perhaps even found. */
static void add_refused(struct nsp_inspected_module *listed, struct nsp_session *session,
                        struct nsp_module *module, const char *refusal)
{
    struct nsp_functions *functions = &module->functions;
    if (!functions->elf) {
        nsp_functions_init(functions, module->elf, false);
        nsp_flow_scan(&module->flow, functions, NULL);
    }
    NSP_AUTO_FREE struct nsp_choice *choices = nsp_alloc(functions->count, sizeof *choices);
    nsp_select_functions(session, functions, &module->flow, choices);
    for (uint32_t i = 0; i < functions->count; i++)
        if (choices[i].treatment)
            NSP_PUSH(&listed->functions,
                     {.address = functions->items[i].start, .reason = refusal, .index = i});
}

static void add_unproven(struct nsp_inspected_module *listed, const struct nsp_functions *functions)
{
    NSP_EACH (name, &functions->unproven)
        NSP_PUSH(&listed->functions, {.mangled_name = *name,
                                      .name = *name,
                                      .typed_name = *name,
                                      .address = nsp_functions_symbol(functions, *name),
                                      .reason = NSP_UNPROVEN_REASON,
                                      .index = NSP_NO_FUNCTION});
}

static int compare_addresses(const void *left, const void *right)
{
    const struct nsp_inspected_function *a = left, *b = right;
    return NSP_COMPARE(a->address, b->address);
}

void nsp_inspected_module_init(struct nsp_inspected_module *listed, struct nsp_session *session,
                               struct nsp_module *module, const char *refusal)
{
    const struct nsp_elf *elf = module->elf;
    listed->path = elf->path;
    listed->build_id = elf->build_id;
    refusal = module->refusal ? module->refusal : refusal;
    if (refusal)
        add_refused(listed, session, module, refusal);
    else if (module->traced)
        add_planned(listed, module);
    if (module->functions.unproven.count && !nsp_selects_functions(session->options)) {
        add_unproven(listed, &module->functions);
        NSP_SORT(&listed->functions, compare_addresses);
    }
    listed->details = nsp_alloc(1, sizeof *listed->details);
    nsp_code_map_init(&listed->details->map, &module->functions, &module->flow);
    listed->details->insides = &module->insides;
    listed->details->info = nsp_debug_info_open(elf);
    describe(listed);
}

void nsp_inspected_module_deinit(struct nsp_inspected_module *listed)
{
    struct nsp_module_details *details = listed->details;
    nsp_code_map_deinit(&details->map);
    nsp_debug_info_destroy(details->info);
    nsp_map_free_values(&details->files);
    nsp_strings_release(&details->names);
    free(details);
    NSP_RELEASE(&listed->functions);
}
