#include "cli/list/list_probes.h"

#include <errno.h>
#include <fcntl.h>

#include "binary/functions.h"
#include "cli/list/list_config.h"
#include "cli/output/table.h"
#include "text/json.h"
#include "text/names.h"
#include "text/text.h"
#include "trace/catalog.h"

/* The caller frees it. NULL if it is unknown. */
static char *function_of(const struct nsp_functions *functions, const struct nsp_probe *probe)
{
    uint32_t index = nsp_functions_find(functions, probe->address);
    struct nsp_made_name spare;
    return index == NSP_NO_FUNCTION
               ? NULL
               : nsp_name_plain(nsp_function_name(&functions->items[index], &spare));
}

static void write_probe(struct nsp_json *json, const struct nsp_functions *functions,
                        const struct nsp_probe *probe)
{
    NSP_AUTO_FREE char *function = function_of(functions, probe);
    NSP_AUTO_FREE char *transaction =
        probe->role > NSP_IS_PROBE ? nsp_probe_bare_name(probe) : NULL;
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", probe->name);
    nsp_json_string(json, "provider", probe->provider);
    nsp_json_string(json, "transaction", transaction);
    nsp_json_string(json, "file", probe->line ? probe->file : NULL);
    nsp_json_optional(json, "line", probe->line, probe->line);
    nsp_json_string(json, "function", function);
    nsp_json_integer(json, "address", probe->address);
    nsp_json_bool(json, "semaphore", probe->semaphore);
    nsp_json_begin_array(json, "data");
    NSP_EACH (datum, &probe->signature.parameters)
        nsp_json_string(json, NULL, datum->name);
    nsp_json_end_array(json);
    nsp_json_end_object(json);
}

static void print_json(const struct nsp_functions *functions, const struct nsp_probes *probes)
{
    struct nsp_json json = {.output.stream = stdout};
    nsp_json_begin_object(&json, NULL);
    nsp_json_string(&json, "module", functions->elf->path);
    nsp_json_begin_array(&json, "probes");
    NSP_EACH (probe, probes)
        write_probe(&json, functions, probe);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static void print_table(const struct nsp_functions *functions, const struct nsp_probes *probes)
{
    static const struct nsp_column columns[] = {
        {.title = "probe", .kind = NSP_COLUMN_TEXT},
        {.title = "source", .kind = NSP_COLUMN_TEXT, .drop_order = 1},
        {.title = "function", .kind = NSP_COLUMN_NAME, .wanted_width = 24},
        {.title = "data", .kind = NSP_COLUMN_TEXT, .drop_order = 2}};
    struct nsp_terminal terminal = nsp_terminal_detect(stdout);
    if (!probes->count) {
        nsp_terminal_say(&terminal, NSP_STYLE_PLAIN,
                         "%s has no probes of its own; its libraries may.", functions->elf->path);
        return;
    }
    struct nsp_table *table = nsp_table_create(&terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (probe, probes) {
        NSP_AUTO_FREE char *source = nsp_format("%s:%u", basename(probe->file), probe->line);
        NSP_AUTO_FREE char *function = function_of(functions, probe);
        NSP_AUTO_FREE char *data = NULL;
        NSP_EACH (datum, &probe->signature.parameters)
            nsp_text_append(&data, ", ", "%s", datum->name);
        nsp_table_add(table, probe->name);
        nsp_table_add(table, probe->line ? source : "");
        nsp_table_add(table, function ? function : "");
        nsp_table_add(table, data ? data : "");
    }
    nsp_table_finish(table);
}

static int compare_places(const void *left, const void *right)
{
    const struct nsp_probe *a = left, *b = right;
    int order = strcmp(a->file, b->file);
    order = order ? order : NSP_COMPARE(a->line, b->line);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : NSP_COMPARE(a->address, b->address);
}

struct nsp_error *nsp_list_probes(const char *binary, bool as_config, bool as_json)
{
    NSP_AUTO_CLOSE int fd = open(binary, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return nsp_error_system(errno, "cannot open %s", binary);
    struct nsp_elf *elf = NULL;
    NSP_TRY(nsp_elf_open(fd, binary, &elf));
    struct nsp_probes probes = {0};
    struct nsp_functions functions;
    nsp_probes_read(elf, &probes);
    NSP_SORT(&probes, compare_places);
    nsp_functions_init(&functions, elf, false);
    if (as_config)
        nsp_list_print_config(binary, &probes);
    else if (as_json)
        print_json(&functions, &probes);
    else
        print_table(&functions, &probes);
    nsp_functions_deinit(&functions);
    nsp_probes_release(&probes);
    nsp_elf_destroy(elf);
    return NULL;
}
