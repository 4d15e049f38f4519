#include "query/flow/flow_functions.h"

#include "text/names.h"

#define NAMELESS "(unnamed code)"
#define LAZY_STUBS ".plt"
#define GENERATED_MODULE "[jit]"
#define SEVERAL UINT64_MAX

struct function {
    uint32_t whole; /* Itself, unless it is a cold part or a copy. */
    uint32_t traits;
    bool is_copy; /* Of all of `whole`, with an entry of its own. */
};

struct nsp_flow_functions {
    const struct nsp_instructions *instructions;
    struct function *functions;
    uint32_t *nameless; /* By code object. */
};

static uint32_t traits_of(const char *symbol)
{
    const char *at = strchr(symbol, '@');
    if ((at && !strcmp(at, "@plt")) || !strcmp(symbol, LAZY_STUBS) ||
        nsp_starts_with(symbol, "_dl_runtime_resolve") ||
        nsp_starts_with(symbol, "__x86_indirect_thunk") || !strcmp(symbol, "__x86_return_thunk"))
        return NSP_CODE_STUB | (strstr(symbol, "setjmp") ? NSP_CODE_SAVES_CONTEXT : 0);
    const char *bare = symbol + strspn(symbol, "_");
    if (!strcmp(bare, "setjmp") || !strcmp(bare, "sigsetjmp") || !strcmp(bare, "getcontext"))
        return NSP_CODE_SAVES_CONTEXT;
    if (!strcmp(bare, "start") || !strcmp(bare, "clone") || !strcmp(bare, "clone3"))
        return NSP_CODE_OUTERMOST;
    if (!strcmp(symbol, "_Unwind_Find_FDE"))
        return NSP_CODE_LOOKS_UP_FRAME;
    return 0;
}

static uint64_t key_of(const struct nsp_trace_function *function, const char *name, bool by_file)
{
    return nsp_map_key_of(name) + 3 * (uint64_t)function->module +
           (by_file ? 5 * nsp_map_key_of(function->file) : 0);
}

static bool is_generated(const struct nsp_catalog *catalog, uint32_t module)
{
    return module != NSP_NO_MODULE &&
           !strcmp(catalog->modules.items[module].path, GENERATED_MODULE);
}

/* A runtime compiles a function several times, and each copy may be in several code objects. */
static void join_generated(struct function *functions, const struct nsp_catalog *catalog)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map firsts = {0};
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        if (!is_generated(catalog, function->module))
            continue;
        uint64_t key = key_of(function, function->symbol, true) + function->line;
        if (!nsp_map_get(&firsts, key))
            nsp_map_put(&firsts, key, i + 1);
        functions[i] = (struct function){(uint32_t)nsp_map_get(&firsts, key) - 1, .is_copy = true};
    }
}

static void find_wholes(struct function *functions, const struct nsp_catalog *catalog)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_name = {0};
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        functions[i] = (struct function){i, traits_of(function->symbol), false};
        for (int by_file = 0; by_file < 2; by_file++) {
            uint64_t key = key_of(function, function->symbol, by_file);
            nsp_map_put(&by_name, key, nsp_map_get(&by_name, key) ? SEVERAL : i + 1);
        }
    }
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *part = &catalog->functions.items[i];
        const char *cold = strstr(part->symbol + nsp_name_stem_length(part->symbol), ".cold");
        NSP_AUTO_FREE char *name =
            cold ? nsp_format("%.*s", (int)(cold - part->symbol), part->symbol) : NULL;
        for (int by_file = 0; name && by_file < 2; by_file++) {
            uint64_t found = nsp_map_get(&by_name, key_of(part, name, by_file));
            if (found && found != SEVERAL)
                functions[i].whole = (uint32_t)found - 1;
        }
    }
}

static uint32_t *add_nameless(struct nsp_catalog *catalog, const struct nsp_traced_code *code)
{
    uint32_t *by_object = nsp_alloc(code->objects.count, sizeof *by_object);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_module = {0};
    for (size_t i = 0; i < code->objects.count; i++) {
        uint32_t module = code->objects.items[i].module;
        if (!nsp_map_get(&by_module, module)) {
            if (module == NSP_NO_MODULE)
                NSP_PUSH(&catalog->modules, {nsp_strdup("[anonymous]"), nsp_strdup(""), 0});
            NSP_PUSH(&catalog->functions,
                     {.symbol = nsp_strdup(NAMELESS),
                      .file = nsp_strdup(""),
                      .module = NSP_MIN(module, (uint32_t)catalog->modules.count - 1)});
            nsp_map_put(&by_module, module, catalog->functions.count);
        }
        by_object[i] = (uint32_t)nsp_map_get(&by_module, module) - 1;
    }
    return by_object;
}

struct nsp_error *nsp_flow_functions_create(struct nsp_trace *trace,
                                            struct nsp_flow_functions **out)
{
    const struct nsp_instructions *instructions = NULL;
    NSP_TRY(nsp_trace_instructions(trace, &instructions));
    struct nsp_catalog *catalog = nsp_summary_own_catalog(trace->whole);
    struct nsp_flow_functions *functions = nsp_alloc(1, sizeof *functions);
    functions->instructions = instructions;
    functions->nameless = add_nameless(catalog, &instructions->code);
    functions->functions = nsp_alloc(catalog->functions.count, sizeof *functions->functions);
    find_wholes(functions->functions, catalog);
    join_generated(functions->functions, catalog);
    *out = functions;
    return NULL;
}

void nsp_flow_functions_destroy(struct nsp_flow_functions *functions)
{
    if (!functions)
        return;
    free(functions->functions);
    free(functions->nameless);
    free(functions);
}

struct nsp_arrival nsp_flow_function_at(const struct nsp_flow_functions *functions, uint32_t object,
                                        uint64_t address)
{
    const struct nsp_instructions *instructions = functions->instructions;
    const struct nsp_source_row *row = nsp_instructions_source(instructions, object, address);
    if (!row || row->function == NSP_NO_SOURCE)
        return (struct nsp_arrival){address, functions->nameless[object], NSP_CODE_UNNAMED};
    uint32_t whole = functions->functions[row->function].whole;
    uint32_t traits = functions->functions[whole].traits;
    uint32_t entered = functions->functions[row->function].is_copy ? row->function : whole;
    const struct nsp_trace_function *function =
        &instructions->summary->catalog->functions.items[entered];
    /* The stubs of lazy binding are one function, with many entries. */
    bool is_entry = address - instructions->code.objects.items[object].bias == function->address ||
                    !strcmp(function->symbol, LAZY_STUBS);
    return (struct nsp_arrival){address, whole, traits | (is_entry ? NSP_CODE_ENTRY : 0)};
}

uint64_t nsp_flow_shown_bias(const struct nsp_flow_functions *functions, uint32_t object)
{
    const struct nsp_instructions *instructions = functions->instructions;
    const struct nsp_code_object *code = &instructions->code.objects.items[object];
    return is_generated(instructions->summary->catalog, code->module) ? 0 : code->bias;
}
