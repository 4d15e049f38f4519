#include "binary/outlined.h"

#include "base/map.h"
#include "binary/debug_info.h"
#include "binary/relocations.h"
#include "x86/listing.h"

enum {
    RDX = 2,
    RDI = 7,
    R9 = 9,
    REGISTERS = 16,
    CALLEE_SAVED = 0xf038,
    DEEPEST_NESTING = 64,
};

struct search {
    const struct nsp_functions *functions;
    /* From the address, PLT entry or GOT slot of a function that takes a body, to the register in
     * which it does, plus 1. */
    struct nsp_map takers;
    uint32_t *parents; /* For each function that is a body, the index of its parent plus 1. */
    bool *is_inner;    /* Another body calls it, as in clang's unoptimised code. */
};

/* The register in which it takes a body, or NSP_NO_REGISTER. */
static int body_register(const char *name)
{
    if (*name != 'G' && *name != '_')
        return NSP_NO_REGISTER;
    if ((nsp_starts_with(name, "GOMP_parallel") && strcmp(name, "GOMP_parallel_end") != 0) ||
        nsp_starts_with(name, "GOMP_taskloop") || !strcmp(name, "GOMP_task") ||
        !strcmp(name, "GOMP_teams_reg"))
        return RDI;
    if (!strcmp(name, "__kmpc_fork_call") || !strcmp(name, "__kmpc_fork_teams"))
        return RDX;
    return strcmp(name, "__kmpc_omp_task_alloc") != 0 ? NSP_NO_REGISTER : R9;
}

static void find_takers(struct search *search)
{
    const struct nsp_elf *elf = search->functions->elf;
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(elf, &imports);
    NSP_EACH (import, &imports)
        if (!import->definition && body_register(import->name) != NSP_NO_REGISTER)
            nsp_map_put(&search->takers, import->slot, (uint64_t)body_register(import->name) + 1);
    NSP_EACH (plt, &elf->plt)
        for (uint64_t entry = plt->start; search->takers.count && entry < plt->end;
             entry += NSP_PLT_ALIGNMENT) {
            uint64_t taker = nsp_map_get(&search->takers, nsp_plt_slot(elf, entry));
            if (taker)
                nsp_map_put(&search->takers, entry, taker);
        }
    NSP_EACH (symbol, &search->functions->symbols)
        if (body_register(symbol->name) != NSP_NO_REGISTER)
            nsp_map_put(&search->takers, symbol->address,
                        (uint64_t)body_register(symbol->name) + 1);
}

/* By its bytes alone, which is far quicker than decoding. */
static bool may_call_taker(const struct search *search, const struct nsp_function *function)
{
    for (uint64_t at = 0; at + 5 <= function->end - function->start; at++) {
        uint8_t byte = function->code[at];
        if (((byte | 1) == 0xe9 || byte == 0x15 || byte == 0x25) &&
            nsp_map_get(&search->takers, function->start + at + 5 +
                                             (uint64_t)nsp_insn_field(function->code + at + 1, 4)))
            return true;
    }
    return false;
}

static const char *symbol_of(const struct nsp_function *function)
{
    return function->name_count ? function->names->name : "";
}

/* clang's names before version 17, which tell nothing. */
static bool is_anonymous_body(const struct nsp_function *function)
{
    return nsp_starts_with(symbol_of(function), ".omp_outlined.") ||
           nsp_starts_with(symbol_of(function), ".omp_task_entry.");
}

/* The length of the parent's name that its own starts with, or 0. */
static size_t named_parent_length(const struct nsp_function *function)
{
    const char *symbol = symbol_of(function), *mark = strstr(symbol, "._omp_fn.");
    mark = mark ? mark : strstr(symbol, ".omp_outlined");
    return mark && !strstr(mark, ".cold") && !strstr(mark, ".omp.red") ? (size_t)(mark - symbol)
                                                                       : 0;
}

/* The index plus 1 of the function that starts there, or 0. */
static uint32_t function_at(const struct nsp_functions *functions, uint64_t address)
{
    uint32_t index = nsp_functions_find(functions, address);
    return index != NSP_NO_FUNCTION && functions->items[index].start == address ? index + 1 : 0;
}

/* `holds` has, for each register, the function whose address it holds, as function_at gives it. */
static void follow_move(const struct search *search, const struct nsp_insn *insn,
                        const uint8_t *code, uint64_t target, uint32_t *holds)
{
    if (insn->map == NSP_MAP_PRIMARY && (insn->opcode & 0xf8) == 0xb8)
        holds[(insn->opcode & 7) | (insn->rex & 1) << 3] =
            function_at(search->functions, (uint64_t)nsp_insn_imm(insn, code));
    else if (nsp_insn_is_lea(insn) || nsp_insn_is(insn, 0x8b))
        holds[nsp_insn_reg(insn, code)] =
            nsp_insn_is_lea(insn) ? function_at(search->functions, target) : 0;
    else if (nsp_insn_is(insn, 0x89) && nsp_insn_rm(insn, code) != NSP_NO_REGISTER)
        holds[nsp_insn_rm(insn, code)] = holds[nsp_insn_reg(insn, code)];
}

static void adopt(struct search *search, uint32_t parent, uint32_t body, bool is_inner)
{
    if (!body || body - 1 == parent || search->parents[body - 1])
        return;
    /* Any other name is the program's own, though it may call the runtime by hand. */
    const struct nsp_function *function = &search->functions->items[body - 1];
    if (is_anonymous_body(function) || (!function->name_count && !is_inner)) {
        search->parents[body - 1] = parent + 1;
        search->is_inner[body - 1] = is_inner;
    }
}

static void find_bodies_in(struct search *search, uint32_t index)
{
    const struct nsp_function *function = &search->functions->items[index];
    uint32_t holds[REGISTERS] = {0};
    NSP_AUTO_VECTOR struct nsp_listing lines = {0};
    nsp_listing_append(&lines, function->code, function->start, function->end);
    NSP_EACH (line, &lines) {
        uint64_t target = nsp_insn_is_relative(&line->insn)  ? nsp_line_target(line)
                          : line->insn.traits & NSP_INSN_RIP ? nsp_line_operand(line)
                                                             : 0;
        if (line->insn.flow == NSP_FLOW_NEXT) {
            follow_move(search, &line->insn, line->code, target, holds);
            continue;
        }
        uint64_t taker = nsp_map_get(&search->takers, target);
        if (taker)
            adopt(search, index, holds[taker - 1], false);
        else if (is_anonymous_body(function))
            adopt(search, index, function_at(search->functions, target), true);
        for (int i = 0; nsp_insn_is_call(&line->insn) && i < REGISTERS; i++)
            holds[i] = CALLEE_SAVED >> i & 1 ? holds[i] : 0;
    }
}

/* A body in a body is named after the function that the source has them both in. */
static char *parent_name(const struct search *search, uint32_t index)
{
    for (int depth = 0; search->parents[index] && depth < DEEPEST_NESTING; depth++)
        index = search->parents[index] - 1;
    const struct nsp_function *parent = &search->functions->items[index];
    struct nsp_made_name spare;
    const char *name = nsp_function_name(parent, &spare);
    size_t length = named_parent_length(parent);
    return nsp_format("%.*s", (int)(length ? length : strlen(name)), name);
}

/* NULL if it is to keep its name. `counts` has each parent's bodies so far. */
static char *make_name(const struct search *search, struct nsp_debug_info *info, uint32_t index,
                       struct nsp_map *counts)
{
    const struct nsp_function *function = &search->functions->items[index];
    NSP_AUTO_FREE char *parent = parent_name(search, index);
    const char *part =
        search->is_inner[index] || strstr(symbol_of(function), "_debug__") ? ".inner" : "";
    const char *file = NULL;
    uint32_t line = 0;
    if (info && nsp_debug_info_locate(info, function->start, &file, &line) && line)
        return nsp_format("%s:omp_line_%u%s", parent, line, part);
    if (named_parent_length(function))
        return NULL;
    uint64_t key = nsp_map_key_of(parent);
    nsp_map_put(counts, key, nsp_map_get(counts, key) + 1);
    return nsp_format("%s:omp_%u%s", parent, (unsigned)nsp_map_get(counts, key), part);
}

struct new_name {
    uint32_t function;
    char *name;
};

/* Takes over the name. The old ones stay, as aliases. */
static void put_first(struct nsp_functions *functions, struct new_name new)
{
    struct nsp_function *function = &functions->items[new.function];
    struct nsp_symbol *names = nsp_alloc(function->name_count + 1, sizeof *names);
    names[0] =
        (struct nsp_symbol){.address = function->start, .name = new.name, .is_function = true};
    for (uint32_t i = 0; i < function->name_count; i++)
        names[i + 1] = function->names[i];
    function->names = names;
    function->name_count++;
    NSP_PUSH(&functions->made_names, new.name);
    NSP_PUSH(&functions->made_names, (char *)names);
}

void nsp_outlined_name(struct nsp_functions *functions)
{
    struct search search = {.functions = functions};
    find_takers(&search);
    if (!search.takers.count)
        return;
    NSP_AUTO_FREE uint32_t *parents = search.parents = nsp_alloc(functions->count, sizeof *parents);
    NSP_AUTO_FREE bool *is_inner = search.is_inner = nsp_alloc(functions->count, sizeof *is_inner);
    for (uint32_t i = 0; i < functions->count; i++)
        if (is_anonymous_body(&functions->items[i]) ||
            may_call_taker(&search, &functions->items[i]))
            find_bodies_in(&search, i);
    nsp_map_deinit(&search.takers);

    struct nsp_debug_info *info = nsp_debug_info_open(functions->elf);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map counts = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct new_name) names = {0};
    for (uint32_t i = 0; i < functions->count; i++) {
        bool is_body = parents[i] || named_parent_length(&functions->items[i]);
        char *name = is_body ? make_name(&search, info, i, &counts) : NULL;
        if (name)
            NSP_PUSH(&names, {i, name});
    }
    nsp_debug_info_destroy(info);
    NSP_EACH (name, &names) /* Only now, since each was made from the old names. */
        put_first(functions, *name);
}
