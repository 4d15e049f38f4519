#include "cli/list/list_config.h"

#include "base/map.h"
#include "cli/list/list_counters.h"
#include "cli/record/record_config.h"
#include "text/text.h"
#include "trace/catalog.h"

static bool is_boundary(const struct nsp_probe *probe)
{
    return probe->role > NSP_IS_PROBE;
}

/* Whatever the file holds, it must not start a line of its own. */
static void print_comment(const char *format, ...) NSP_PRINTF(1, 2);
static void print_comment(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *text = nsp_vformat(format, args);
    va_end(args);
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
    printf("; %s\n", harmless);
}

/* One line for each name, with the first of its places. */
static void print_group(const struct nsp_probes *probes, bool boundaries, const char *heading)
{
    struct nsp_map printed = {0};
    NSP_EACH (probe, probes) {
        NSP_AUTO_FREE char *name =
            probe->role ? nsp_probe_bare_name(probe) : nsp_strdup(probe->name);
        if (is_boundary(probe) != boundaries || nsp_map_get(&printed, nsp_map_key_of(name)))
            continue;
        if (!printed.count)
            printf("\n; %s\n", heading);
        nsp_map_put(&printed, nsp_map_key_of(name), 1);
        NSP_AUTO_FREE char *glob = nsp_glob_quote(name);
        NSP_AUTO_FREE char *harmless = nsp_text_harmless(glob, true);
        printf(probe->line ? "probes = %-24s " : "probes = %s\n", harmless);
        if (probe->line)
            print_comment("%s:%u", probe->file, probe->line);
    }
    nsp_map_deinit(&printed);
}

void nsp_list_print_config(const char *binary, const struct nsp_probes *probes)
{
    print_comment("For `nanospan record --config FILE -- %s`.", binary);
    print_comment("Each line is a long option of record. Delete a probe's line to leave it off.");
    puts("[" NSP_CONFIG_SECTION "]");
    print_group(probes, true, "Transactions: each line turns on all the boundaries of one.");
    print_group(probes, false, "Probes.");
    puts("\n; More transactions: from one probe to another, or each call of a function.\n"
         "; begin = PROBE\n"
         "; end = PROBE\n"
         "; txn = FUNCTION");
    nsp_list_counters_as_config();
}
