#include "record/sites/callers.h"

#include "binary/code_map.h"

enum verdict {
    UNASKED,
    NAMED,
    NOT_NAMED
};

static bool is_named(const struct nsp_code_map *map, const struct nsp_call_site *site,
                     struct nsp_globs *callees)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    if (site->import)
        nsp_add_spellings(&spellings, site->import->name, callees->typed);
    if (site->callee != NSP_NO_FUNCTION)
        nsp_function_add_spellings(&map->functions->items[site->callee], &spellings,
                                   callees->typed);
    return nsp_globs_match(callees, &spellings);
}

/* With -fno-plt, a function may load an address from the GOT once, and call it from a register. */
static bool loads_function(const struct nsp_code_map *map, const struct nsp_line *line,
                           struct nsp_call_site *site)
{
    const struct nsp_import *import =
        line->insn.traits & NSP_INSN_RIP && nsp_insn_is(&line->insn, 0x8b)
            ? nsp_imports_find(&map->imports, nsp_line_operand(line))
            : NULL;
    *site = (struct nsp_call_site){.import = import, .callee = NSP_NO_FUNCTION};
    return import && !import->is_data;
}

static bool calls_register(const struct nsp_listing *lines)
{
    NSP_EACH (line, lines)
        if (line->insn.flow == NSP_FLOW_CALL_INDIRECT &&
            nsp_insn_rm(&line->insn, line->code) != NSP_NO_REGISTER)
            return true;
    return false;
}

bool *nsp_find_callers(const struct nsp_functions *functions, const struct nsp_flow_map *flow,
                       struct nsp_globs *callees)
{
    NSP_CLEANUP(nsp_code_map_deinit) struct nsp_code_map map;
    nsp_code_map_init(&map, functions, flow);
    bool *calls = nsp_alloc(functions->count, sizeof *calls);
    NSP_AUTO_FREE uint8_t *verdicts = nsp_alloc(functions->count + map.imports.count, 1);
    NSP_AUTO_VECTOR struct nsp_listing lines = {0};
    for (uint32_t i = 0; i < functions->count; i++) {
        lines.count = 0;
        if (functions->items[i].parent == i)
            nsp_code_map_decode(&map, i, &lines);
        bool may_load = calls_register(&lines);
        NSP_EACH (line, &lines) {
            struct nsp_call_site site;
            if (!nsp_call_site_at(&map, i, line, &site) &&
                !(may_load && loads_function(&map, line, &site)))
                continue;
            if (!site.import && site.callee == NSP_NO_FUNCTION)
                continue;
            uint8_t *verdict =
                &verdicts[site.import ? functions->count + (size_t)(site.import - map.imports.items)
                                      : site.callee];
            if (*verdict == UNASKED)
                *verdict = is_named(&map, &site, callees) ? NAMED : NOT_NAMED;
            calls[i] |= *verdict == NAMED;
        }
    }
    return calls;
}
