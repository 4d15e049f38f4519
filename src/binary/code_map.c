#include "binary/code_map.h"

#include <fnmatch.h>

static bool has_endless_name(const char *name)
{
    static const char *const globs[] = {"abort",
                                        "exit",
                                        "_exit",
                                        "_Exit",
                                        "quick_exit",
                                        "thrd_exit",
                                        "pthread_exit",
                                        "longjmp",
                                        "_longjmp",
                                        "siglongjmp",
                                        "__longjmp_chk",
                                        "__assert_fail",
                                        "__assert_perror_fail",
                                        "__stack_chk_fail",
                                        "__chk_fail",
                                        "__cxa_throw",
                                        "__cxa_rethrow",
                                        "__cxa_bad_*",
                                        "__cxa_call_*",
                                        "__cxa_throw_bad_array_new_length",
                                        "_Unwind_Resume",
                                        "_ZSt9terminatev",
                                        "_ZSt[0-9][0-9]__throw_*",
                                        "_ZSt17rethrow_exception*",
                                        "_ZSt21__glibcxx_assert_fail*",
                                        "_gfortran_*stop_*",
                                        "_gfortran_runtime_error*",
                                        "_gfortran_os_error*"};
    for (size_t i = 0; i < NSP_LENGTH(globs); i++)
        if (name[0] == globs[i][0] && name[1] == globs[i][1] && name[2] == globs[i][2] &&
            !fnmatch(globs[i], name, 0))
            return true;
    return false;
}

/* A function is endless if neither it nor a part returns, and they jump nowhere else. */
static void find_endless(struct nsp_code_map *map)
{
    const struct nsp_functions *functions = map->functions;
    for (uint32_t i = 0; i < functions->count; i++) {
        map->endless[i] = functions->items[i].parent == i;
        NSP_EACH_PART (part, map, i)
            map->endless[i] &= !functions->items[part].returns && !functions->items[part].hazard;
    }
    NSP_EACH (departure, &map->flow->departures) {
        uint32_t from = functions->items[departure->function].parent;
        if (from == NSP_NO_FUNCTION || !map->endless[from])
            continue;
        uint32_t to = nsp_functions_find(functions, departure->target);
        map->endless[from] = to != NSP_NO_FUNCTION && functions->items[to].parent == from;
    }
    for (uint32_t i = 0; i < functions->count; i++)
        if (functions->items[i].name_count && has_endless_name(functions->items[i].names->name))
            map->endless[i] = true;
    for (size_t i = 0; i < map->imports.count; i++) {
        uint32_t own = nsp_functions_find(functions, map->imports.items[i].definition);
        map->endless[functions->count + i] = has_endless_name(map->imports.items[i].name) ||
                                             (own != NSP_NO_FUNCTION && map->endless[own]);
    }
}

void nsp_code_map_init(struct nsp_code_map *map, const struct nsp_functions *functions,
                       const struct nsp_flow_map *flow)
{
    *map = (struct nsp_code_map){.functions = functions, .flow = flow};
    nsp_imports_read(functions->elf, &map->imports);
    map->next_part = nsp_alloc(functions->count, sizeof *map->next_part);
    for (size_t i = 0; i < functions->count; i++)
        map->next_part[i] = NSP_NO_FUNCTION;
    for (uint32_t i = (uint32_t)functions->count; i-- > 0;) {
        uint32_t parent = functions->items[i].parent;
        if (parent == i || parent == NSP_NO_FUNCTION)
            continue;
        map->next_part[i] = map->next_part[parent];
        map->next_part[parent] = i;
    }
    map->endless = nsp_alloc(functions->count + map->imports.count, sizeof *map->endless);
    find_endless(map);
}

void nsp_code_map_deinit(struct nsp_code_map *map)
{
    NSP_RELEASE(&map->imports);
    free(map->next_part);
    free(map->endless);
    *map = (struct nsp_code_map){0};
}

static struct nsp_call_site follow(const struct nsp_code_map *map, const struct nsp_line *line)
{
    const struct nsp_functions *functions = map->functions;
    struct nsp_call_site site = {.address = line->address,
                                 .callee = NSP_NO_FUNCTION,
                                 .route = NSP_ROUTE_POINTER,
                                 .is_jump = !nsp_insn_is_call(&line->insn)};
    if (nsp_insn_is_relative(&line->insn)) {
        site.route = NSP_ROUTE_DIRECT;
        site.target = nsp_line_target(line);
        site.callee = nsp_functions_find(functions, site.target);
        uint64_t slot =
            site.callee == NSP_NO_FUNCTION ? nsp_plt_slot(functions->elf, site.target) : 0;
        if (!slot)
            return site;
        site.route = NSP_ROUTE_PLT;
        site.target = 0;
        site.import = nsp_imports_find(&map->imports, slot);
    } else if (line->insn.traits & NSP_INSN_RIP) {
        site.import = nsp_imports_find(&map->imports, nsp_line_operand(line));
        site.route = site.import ? NSP_ROUTE_GOT : NSP_ROUTE_POINTER;
    }
    if (site.import && site.import->definition) {
        site.target = site.import->definition;
        site.callee = nsp_functions_find(functions, site.target);
    }
    return site;
}

bool nsp_call_site_at(const struct nsp_code_map *map, uint32_t index, const struct nsp_line *line,
                      struct nsp_call_site *site)
{
    const struct nsp_function *functions = map->functions->items;
    bool is_call = nsp_insn_is_call(&line->insn);
    if (!is_call &&
        (line->insn.flow == NSP_FLOW_NEXT || !nsp_flow_departure(map->flow, line->address)))
        return false;
    *site = follow(map, line);
    return is_call || site->route != NSP_ROUTE_DIRECT || site->callee == NSP_NO_FUNCTION ||
           functions[site->callee].parent != index;
}

const char *nsp_call_site_symbol(const struct nsp_code_map *map, const struct nsp_call_site *site,
                                 struct nsp_made_name *spare)
{
    if (site->import)
        return site->import->name;
    return site->callee == NSP_NO_FUNCTION
               ? NULL
               : nsp_function_name(&map->functions->items[site->callee], spare);
}

bool nsp_call_never_returns(const struct nsp_code_map *map, const struct nsp_line *call)
{
    struct nsp_call_site site = follow(map, call);
    if (site.import)
        return map->endless[map->functions->count + (size_t)(site.import - map->imports.items)];
    return site.callee != NSP_NO_FUNCTION && map->endless[site.callee] &&
           map->functions->items[site.callee].start == site.target;
}

void nsp_code_map_decode(const struct nsp_code_map *map, uint32_t index, struct nsp_listing *lines)
{
    NSP_EACH_PART (part, map, index) {
        const struct nsp_function *function = &map->functions->items[part];
        nsp_listing_append(lines, function->code, function->start, function->end);
    }
}
