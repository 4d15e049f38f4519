#include "record/sites/probes.h"

#include <ctype.h>
#include <fcntl.h>

#include "record/adapters/adapters.h"
#include "record/adapters/span_sites.h"
#include "record/sites/selection.h"
#include "trace/records.h"

static bool names_place(const char *glob)
{
    const char *colon = strrchr(glob, ':');
    return colon && (isdigit((unsigned char)colon[1]) || strchr(glob, '.'));
}

static bool matches(struct nsp_glob *glob, const struct nsp_probe *probe)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    NSP_PUSH(&spellings, nsp_strdup(probe->name));
    NSP_PUSH(&spellings, nsp_strdup(probe->label));
    if (probe->role) {
        NSP_PUSH(&spellings, nsp_probe_bare_name(probe));
        for (size_t i = 0, bare = spellings.count; i < bare; i++)
            NSP_PUSH(&spellings, nsp_format("%s:%s", probe->provider, spellings.items[i]));
    }
    NSP_AUTO_FREE char *place = nsp_format("%s:%u", probe->file, probe->line);
    bool found = probe->line && names_place(glob->text) && nsp_glob_matches_path(glob->text, place);
    NSP_EACH (spelling, &spellings)
        found |= nsp_glob_matches(glob->text, *spelling);
    glob->matched |= found;
    return found;
}

/* The first that matches, or NULL. Marks all that do. */
static const struct nsp_glob *find_match(struct nsp_globs *globs, const struct nsp_probe *probe)
{
    const struct nsp_glob *first = NULL;
    NSP_EACH (glob, globs)
        if (matches(glob, probe) && !first)
            first = glob;
    return first;
}

/* The least of the triggers that name this kind of transaction, or UINT64_MAX. Marks their globs.
 */
static uint64_t find_trigger(struct nsp_record_options *options, char *kind)
{
    struct nsp_strings name = {&kind, 1, 1};
    return nsp_globs_match(&options->triggering, &name) ? nsp_trigger_limit(options, &name)
                                                        : UINT64_MAX;
}

/* False if the probe is to stay off. Either way the entry may own a name. */
static bool choose(struct nsp_record_options *options, struct nsp_probe_entry *entry)
{
    const struct nsp_probe *probe = entry->probe;
    const struct nsp_glob *begin = find_match(&options->begins, probe);
    const struct nsp_glob *end = find_match(&options->ends, probe);
    if (begin || end) {
        ptrdiff_t pair = begin ? begin - options->begins.items : end - options->ends.items;
        entry->role = begin ? NSP_IS_BEGIN : NSP_IS_END;
        entry->transaction =
            nsp_format("%s..%s", options->begins.items[pair].text, options->ends.items[pair].text);
    } else if (probe->role > NSP_IS_PROBE && probe->role <= NSP_IS_RESUME) {
        entry->role = probe->role;
        entry->transaction = nsp_probe_bare_name(probe);
    }
    entry->trigger_ns = entry->transaction ? find_trigger(options, entry->transaction) : UINT64_MAX;
    struct nsp_strings name = {(char *[]){probe->name}, 1, 1};
    bool listed = (find_match(&options->probes, probe) || entry->trigger_ns != UINT64_MAX) &&
                  !nsp_globs_match(&options->excluded, &name);
    return begin || end || listed;
}

/* `firsts` leads from a name and line to the first entry that has them. */
static uint32_t share_entry(struct nsp_module_probes *probes, struct nsp_map *firsts,
                            struct nsp_probe_entry entry)
{
    uint64_t key = nsp_map_key_of(entry.probe->name) + entry.probe->line;
    if (!nsp_map_get(firsts, key))
        nsp_map_put(firsts, key, probes->entries.count + 1);
    for (size_t i = nsp_map_get(firsts, key) - 1; i < probes->entries.count; i++)
        if (probes->entries.items[i].role == entry.role &&
            nsp_probe_is_copy(probes->entries.items[i].probe, entry.probe)) {
            free(entry.transaction);
            return (uint32_t)i;
        }
    NSP_PUSH(&probes->entries, entry);
    return (uint32_t)probes->entries.count - 1;
}

void nsp_module_probes_init(struct nsp_module_probes *probes, struct nsp_record_options *options,
                            const struct nsp_elf *elf)
{
    struct nsp_map firsts = {0};
    nsp_probes_read(elf, &probes->all);
    NSP_EACH (probe, &probes->all) {
        struct nsp_probe_entry entry = {.probe = probe, .role = NSP_IS_PROBE};
        if (choose(options, &entry))
            NSP_PUSH(&probes->hooks, {.address = probe->address,
                                      .probe = probe,
                                      .number = share_entry(probes, &firsts, entry)});
        else
            free(entry.transaction);
    }
    nsp_map_deinit(&firsts);
}

void nsp_module_probes_deinit(struct nsp_module_probes *probes)
{
    NSP_EACH (entry, &probes->entries)
        free(entry->transaction);
    NSP_RELEASE(&probes->entries);
    NSP_RELEASE(&probes->hooks);
    nsp_probes_release(&probes->all);
}

static bool names_function(const char *glob, const struct nsp_elf *elf)
{
    NSP_CLEANUP(nsp_functions_deinit) struct nsp_functions functions = {0};
    nsp_functions_init(&functions, elf, false);
    NSP_EACH (function, &functions)
        for (uint32_t i = 0; i < function->name_count; i++)
            if (nsp_glob_names(glob, function->names[i].name))
                return true;
    return false;
}

struct nsp_error *nsp_probes_check_roots(struct nsp_record_options *options, pid_t pid)
{
    if (!options->under.count || options->libraries.count || options->library_calls)
        return NULL;
    NSP_AUTO_FREE char *path = nsp_format("/proc/%d/exe", pid);
    NSP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct nsp_elf *elf = NULL;
    if (fd >= 0)
        nsp_error_destroy(nsp_elf_open(fd, path, &elf));
    if (!elf)
        return NULL;
    NSP_CLEANUP(nsp_probes_release) struct nsp_probes probes = {0};
    nsp_probes_read(elf, &probes);
    const char *wrong = NULL;
    NSP_EACH (root, &options->under) {
        struct nsp_glob glob = *root; /* Its mark is for functions. */
        bool names_probe = options->begins.count && strstr(glob.text, "..");
        NSP_EACH (probe, &probes)
            names_probe |= matches(&glob, probe);
        if (names_probe && !names_function(glob.text, elf))
            wrong = glob.text;
    }
    nsp_elf_destroy(elf);
    return wrong ? nsp_error_create(
                       "--under takes a function, and '%s' is a probe or a transaction of "
                       "probes; --last with --trigger keeps the slow transactions",
                       wrong)
                 : NULL;
}

void nsp_probes_mark_hosts(const struct nsp_module_probes *probes, struct nsp_functions *functions)
{
    NSP_EACH (hook, &probes->hooks) {
        uint32_t index = nsp_functions_find(functions, hook->address);
        if (index != NSP_NO_FUNCTION)
            functions->items[index].brief = false;
    }
}

static const char *refusal_of(const struct nsp_functions *functions, uint64_t address)
{
    uint32_t index = nsp_functions_find(functions, address);
    if (index == NSP_NO_FUNCTION)
        return "the probe is in no known function";
    uint32_t parent = functions->items[index].parent;
    const char *hazard = functions->items[index].hazard;
    if (!hazard && parent != NSP_NO_FUNCTION)
        hazard = functions->items[parent].hazard;
    return hazard ? hazard : "no room for a jump at the probe";
}

void nsp_probes_enter(struct nsp_session *session, const struct nsp_module *module)
{
    bool is_adapter = module->runtimes && module->runtimes->is_adapter;
    NSP_EACH (entry, &module->probes.entries) {
        NSP_PUSH(&session->sites, {.function = NSP_UNNAMED,
                                   .module = module->number,
                                   .is_probe = true,
                                   .data = (uint8_t)entry->probe->operands.count});
        if (is_adapter)
            nsp_span_site_describe(&NSP_LAST(&session->sites), entry);
    }
    NSP_EACH (hook, &module->probes.hooks) {
        session->result->probes_enabled += hook->placed && !is_adapter;
        session->result->probes_skipped += !hook->placed;
        if (!hook->placed)
            nsp_recording_add_skipped(session->recording, module->trace_number, hook->probe->name,
                                      refusal_of(&module->functions, hook->address));
    }
}

uint32_t nsp_probes_announce(struct nsp_session *session, const struct nsp_module *module,
                             uint32_t id)
{
    const struct nsp_probe_entry *entry =
        &module->probes.entries.items[id - module->probes.first_id];
    const struct nsp_probe *probe = entry->probe;
    if (module->runtimes && module->runtimes->is_adapter)
        return nsp_span_announce(session, module, probe, module->trace_number);
    uint32_t number = nsp_recording_add_function(session->recording, module->trace_number,
                                                 probe->name, probe->address, true);
    nsp_recording_give_role(session->recording, number, entry->role, entry->transaction);
    session->result->has_transactions |= entry->role == NSP_IS_BEGIN;
    if (entry->trigger_ns != UINT64_MAX)
        nsp_recording_add_txn_trigger(session->recording, number, entry->role, entry->transaction,
                                      entry->trigger_ns);
    if (probe->line)
        nsp_recording_locate_function(session->recording, number, probe->file, probe->line);
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    nsp_put_signature(&records, number, &probe->signature);
    if (records.count)
        nsp_recording_add_record(session->recording, &records);
    return number;
}
