#include "record/sites/modules.h"

#include <errno.h>

#include "base/file_identity.h"
#include "binary/debug_info.h"
#include "binary/guarded_code.h"
#include "patch/lifecycle.h"
#include "record/adapters/adapters.h"
#include "record/mapped_files.h"
#include "record/sites/allocators.h"
#include "record/sites/arguments.h"

static struct nsp_site describe_site(const struct nsp_module *module, uint32_t index)
{
    /* Room for arguments on the stack. A large frame may hold another stack, so its bottom counts.
     */
    enum {
        SLACK = 256,
        LARGE_FRAME = 2048
    };
    uint32_t size = NSP_MIN(module->functions.items[index].frame_size, 1U << 30);
    uint32_t least = size > LARGE_FRAME ? size - SLACK : 1;
    return (struct nsp_site){.reach = {least, size + SLACK - least},
                             .function = NSP_UNNAMED,
                             .address = UINT32_MAX,
                             .module = module->number,
                             .is_counted = module->plan.functions[index].treatment == NSP_COUNTED,
                             .switches_stack = module->functions.items[index].loads_stack};
}

static void enter_in_trace(struct nsp_session *session, struct nsp_module *module)
{
    const struct nsp_functions *functions = &module->functions;
    uint32_t traced = 0;
    for (uint32_t i = 0; i < functions->count; i++) {
        traced += module->plan.functions[i].treatment != NSP_UNTRACED;
        NSP_PUSH(&session->sites, describe_site(module, i));
    }
    module->trace_number = nsp_recording_add_module(session->recording, module->elf->path,
                                                    module->elf->build_id, traced);
    session->result->functions_traced += traced;
    nsp_library_calls_enter(session, module);
    for (uint32_t i = 0; i < functions->count; i++) {
        const char *refusal = module->plan.functions[i].refusal;
        struct nsp_made_name spare;
        if (refusal)
            nsp_recording_add_skipped(session->recording, module->trace_number,
                                      nsp_function_name(&functions->items[i], &spare), refusal);
        session->result->functions_skipped += refusal != NULL;
    }
    if (!module->selected || nsp_selects_functions(session->options))
        return;
    NSP_EACH (name, &functions->unproven)
        nsp_recording_add_skipped(session->recording, module->trace_number, *name,
                                  NSP_UNPROVEN_REASON);
    session->result->functions_skipped += functions->unproven.count;
}

static void select_functions(struct nsp_session *session, struct nsp_module *module,
                             uint8_t *treatments)
{
    const struct nsp_functions *functions = &module->functions;
    NSP_AUTO_FREE struct nsp_choice *choices = nsp_alloc(functions->count, sizeof *choices);
    nsp_select_functions(session, functions, &module->flow, choices);
    for (size_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        /* An ifunc's name is that of its calls, which its resolver must not add to. */
        if (session->options->library_calls && function->name_count && function->names->is_resolver)
            choices[i] = (struct nsp_choice){NSP_UNTRACED, false};
        treatments[i] = (uint8_t)choices[i].treatment;
    }
    module->prototypes = nsp_arguments_prepare(session, functions, choices);
}

/* For all that the module has so far. If not, a note says that `what` is left out. */
static bool ids_suffice(struct nsp_session *session, const struct nsp_module *module,
                        const char *what)
{
    size_t end = module->first_id + module->functions.count + module->probes.entries.count +
                 module->library_calls.gates.count + module->insides.count;
    if (end > NSP_HOOK_SAME_RETURN && nsp_module_is_wanted(module))
        nsp_session_note(session,
                         "the %s of %s are left untraced: hooks can tell only 2^27 places apart",
                         what, module->elf->path);
    return end <= NSP_HOOK_SAME_RETURN;
}

/* A small module's is nearly all runtime, whose room the first trampoline has doubled. Shrinking it
 * in place would leave a hole too small for the next. */
static void trim_code(struct nsp_bytes *code)
{
    enum {
        SMALL = 128 << 10
    };
    uint8_t *roomy = code->items;
    if (code->count > SMALL)
        return;
    NSP_UNSHARE(code);
    free(roomy);
}

static void plan_module(struct nsp_session *session, struct nsp_module *module, bool is_executable)
{
    enum {
        NOTEWORTHY_BYTES = 2048
    }; /* More than the C start-up code, which has no unwind table. */
    const char *path = module->elf->path;
    struct nsp_functions *functions = &module->functions;
    /* A static program has its own unwinder and loader, which only its full symbols name. */
    bool is_static = !module->elf->interpreter && !strstr(basename(path), ".so");
    bool is_wanted = nsp_module_is_wanted(module);
    nsp_functions_init(functions, module->elf, !is_wanted && !is_static);
    /* Without unwind entries, as in musl, only a whole scan finds the functions. */
    bool is_described = functions->fdes.count * 2 > functions->count;
    struct nsp_flow_map *flow = &module->flow;
    NSP_AUTO_FREE bool *only =
        is_wanted || !is_described ? NULL : nsp_alloc(functions->count, sizeof *only);
    if (only)
        nsp_lifecycle_find_functions(functions, session->options->instructions, only);
    nsp_flow_scan(flow, functions, only);
    module->owns_gs = flow->uses_gs;
    nsp_probes_mark_hosts(&module->probes, functions);

    NSP_AUTO_FREE uint8_t *treatments = nsp_alloc(functions->count, 1);
    if (module->owns_gs || !ids_suffice(session, module, "functions")) {
        module->traced = false;
        module->probes.hooks.count = 0;
    }
    /* First, so that a glob for a library's function is not taken for one that was inlined. */
    bool is_chosen = module->traced && module->selected;
    bool calls_libraries = is_chosen && is_executable && !session->options->instructions;
    if (calls_libraries && is_static && session->options->library_calls)
        nsp_session_note(session, "%s is linked statically, so it makes no library calls", path);
    else if (calls_libraries && !is_static)
        nsp_library_calls_choose(session, module);
    if (is_chosen && !ids_suffice(session, module, "library calls"))
        nsp_library_calls_deinit(&module->library_calls);
    if (is_chosen)
        select_functions(session, module, treatments);
    if (module->traced && session->options->allocations)
        nsp_allocators_choose(module, flow, treatments);
    nsp_adapters_plan(session, module, treatments);
    size_t callees = module->traced ? functions->count + module->library_calls.gates.count : 0;
    module->probes.first_id = module->first_id + (uint32_t)callees;
    module->insides.first_id = module->probes.first_id + (uint32_t)module->probes.entries.count;
    if (is_chosen && nsp_looks_inside(session->options))
        nsp_insides_choose(session, module, treatments);
    if (module->insides.count && !ids_suffice(session, module, "loops and blocks"))
        nsp_insides_deinit(&module->insides);
    struct nsp_plan_request request = {
        .functions = functions,
        .flow = flow,
        .treatments = treatments,
        .prototypes = module->prototypes,
        .gates = module->library_calls.gates,
        .first_id = module->first_id,
        .probes = module->probes.hooks,
        .has_loops = session->options->loops.count || session->options->picks.count,
        .first_probe_id = module->probes.first_id,
        .detours = module->routes.detours,
        .is_sampled = session->options->sampling.hz,
        .reads_counters = session->options->counters.register_count,
        .live = nsp_patches_live(session->options) || session->options->instructions,
        .has_cache = session->options->instructions,
        .needs_ends = session->options->transactions.count,
        .libraries_traced = session->options->libraries.count};
    nsp_insides_plan(module, &request);
    trim_code(&module->plan.code.bytes);
    if (module->plan.misses_children)
        nsp_session_note(session, "programs that %s starts may be missed: its exec has no hook",
                         path);
    if (is_chosen && flow->unknown_bytes > NSP_MAX(NOTEWORTHY_BYTES, flow->entered.size / 20))
        nsp_session_note(session,
                         "%llu bytes of the code section of %s are not traced: no symbol or unwind "
                         "entry shows them to be functions",
                         (unsigned long long)flow->unknown_bytes, path);
    if (module->traced && nsp_budget_of(session->options))
        module->request = request;
    if (!session->recording || module->request.functions)
        return;
    nsp_flow_deinit(flow);
    nsp_functions_keep_names(functions, module->traced);
}

static void enter_sites(struct nsp_session *session, struct nsp_module *module)
{
    bool has_probes = !module->refusal && module->probes.hooks.count;
    if (module->traced)
        enter_in_trace(session, module);
    else if (has_probes)
        module->trace_number = nsp_recording_add_module(session->recording, module->elf->path,
                                                        module->elf->build_id, 0);
    if (has_probes)
        nsp_probes_enter(session, module);
    nsp_insides_enter(session, module);
    nsp_allocators_enter(session, module);
}

bool nsp_same_file(const struct stat *a, const struct stat *b)
{
    return nsp_is_one_file(a, b) && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

struct nsp_error *nsp_modules_get(struct nsp_session *session, int fd, const char *path,
                                  struct nsp_module_use use, struct nsp_module **out)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return nsp_error_system(errno, "%s", path);
    uint64_t key = use.routes ? use.routes->key : 0;
    NSP_EACH (known, &session->modules)
        if ((*known)->selected == use.selected && (*known)->routes.key == key &&
            nsp_same_file(&(*known)->file, &file)) {
            *out = *known;
            return NULL;
        }

    struct nsp_elf *elf = NULL;
    /* A budget plans a library anew, when the program may have overwritten it. */
    bool is_read_later = use.selected && !use.is_executable && nsp_budget_of(session->options);
    NSP_TRY(is_read_later
                ? nsp_mapped_file_open(fd, path, &session->copied_bytes, &elf, &(bool){false})
                : nsp_elf_open(fd, path, &elf));
    struct nsp_module *module = *out = nsp_alloc(1, sizeof *module);
    *module = (struct nsp_module){.number = (uint32_t)session->modules.count,
                                  .file = file,
                                  .selected = use.selected,
                                  .elf = elf,
                                  .first_id = (uint32_t)session->sites.count};
    if (key) {
        module->routes = *use.routes;
        *use.routes = (struct nsp_routes){0};
    }
    const char *reason = module->refusal = nsp_reason_to_leave(elf);
    bool allocates = use.probed && session->options->allocations && nsp_exports_allocator(elf);
    module->traced = (use.selected || allocates) && !reason;
    nsp_adapters_identify(session, module);
    if (use.probed && nsp_reads_probes(session->options) && !module->probes.all.count)
        nsp_module_probes_init(&module->probes, session->options, elf);
    bool is_wanted = use.selected || allocates || module->probes.hooks.count || key;
    if (!reason && (is_wanted || use.supports))
        plan_module(session, module, use.is_executable);
    else if (is_wanted)
        nsp_session_note(session, "%s is left untraced: %s", path, reason);
    nsp_library_calls_review(session, module);

    nsp_session_lock(session);
    NSP_PUSH(&session->modules, module);
    if (session->recording)
        enter_sites(session, module);
    nsp_session_unlock(session);
    return NULL;
}

static void name_library_call(struct nsp_session *session, struct nsp_site *site)
{
    const struct nsp_library_function *function = &session->library_functions.items[site->module];
    site->function = nsp_recording_add_function(session->recording, function->trace_module,
                                                function->symbol, function->address, false);
    nsp_selection_announce(session, function->symbol, site->function);
    nsp_arguments_announce(session, function->prototype, site->function);
}

void nsp_modules_name_site(struct nsp_session *session, uint32_t id)
{
    struct nsp_site *site = &session->sites.items[id];
    if (site->is_library_call) {
        name_library_call(session, site);
        return;
    }
    const struct nsp_module *module = session->modules.items[site->module];
    if (site->is_inside) {
        site->function = nsp_insides_announce(session, module, id);
        return;
    }
    if (site->is_probe) {
        site->function = nsp_probes_announce(session, module, id);
        return;
    }
    const struct nsp_function *function = &module->functions.items[id - module->first_id];
    struct nsp_made_name spare;
    const char *symbol = nsp_function_name(function, &spare);
    site->function = nsp_recording_add_function(session->recording, module->trace_number, symbol,
                                                function->start, site->is_counted);
    nsp_selection_announce(session, symbol, site->function);
    if (module->heap_roles && module->heap_roles[id - module->first_id])
        nsp_recording_give_role(session->recording, site->function,
                                module->heap_roles[id - module->first_id], NULL);
    if (module->prototypes)
        nsp_arguments_announce(session, module->prototypes[id - module->first_id], site->function);
}

const char *nsp_modules_site_symbol(const struct nsp_session *session, uint32_t id,
                                    struct nsp_made_name *spare, const char **path)
{
    const struct nsp_site *site = &session->sites.items[id];
    *path = NULL;
    if (site->is_library_call)
        return session->library_functions.items[site->module].symbol;
    const struct nsp_module *module = session->modules.items[site->module];
    *path = module->elf->path;
    if (site->is_inside)
        return module->insides.items[id - module->insides.first_id].symbol;
    return site->is_probe
               ? module->probes.entries.items[id - module->probes.first_id].probe->name
               : nsp_function_name(&module->functions.items[id - module->first_id], spare);
}

bool nsp_module_is_overwritten(const struct nsp_module *module)
{
    return nsp_mapped_file_was_overwritten(module->elf, &module->file);
}

static void locate_functions(struct nsp_session *session, const struct nsp_module *module)
{
    struct nsp_debug_info *info = NULL;
    bool opened = false;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        uint32_t function = session->sites.items[module->first_id + i].function;
        if (function == NSP_UNNAMED)
            continue;
        if (!opened && !nsp_module_is_overwritten(module))
            info = nsp_debug_info_open(module->elf);
        opened = true;
        const char *file = NULL;
        uint32_t line = 0;
        if (info && nsp_debug_info_locate(info, module->functions.items[i].start, &file, &line))
            nsp_recording_locate_function(session->recording, function, file, line);
    }
    for (uint32_t i = 0; i < module->insides.count; i++) {
        uint32_t function = session->sites.items[module->insides.first_id + i].function;
        const char *file = NULL;
        uint32_t line = 0;
        if (info && function != NSP_UNNAMED &&
            nsp_debug_info_line(info, module->insides.items[i].line_address, &file, &line))
            nsp_recording_locate_function(session->recording, function, file, line);
    }
    nsp_debug_info_destroy(info);
    nsp_elf_page_out(module->elf);
}

void nsp_modules_locate(struct nsp_session *session)
{
    NSP_EACH (module, &session->modules)
        if ((*module)->traced)
            locate_functions(session, *module);
    NSP_EACH (site, &session->sites)
        session->result->functions_called += site->function != NSP_UNNAMED;
}

void nsp_modules_release(struct nsp_session *session)
{
    NSP_EACH (module, &session->modules) {
        nsp_plan_deinit(&(*module)->plan);
        nsp_flow_deinit(&(*module)->flow);
        nsp_insides_deinit(&(*module)->insides);
        nsp_module_probes_deinit(&(*module)->probes);
        nsp_routes_deinit(&(*module)->routes);
        nsp_library_calls_deinit(&(*module)->library_calls);
        nsp_arguments_release((*module)->prototypes, (*module)->functions.count);
        free((*module)->heap_roles);
        nsp_module_runtimes_destroy((*module)->runtimes);
        nsp_functions_deinit(&(*module)->functions);
        nsp_elf_destroy((*module)->elf);
        free(*module);
    }
    NSP_RELEASE(&session->modules);
    NSP_RELEASE(&session->sites);
    nsp_providers_release(session);
}
