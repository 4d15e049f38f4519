/* `nanospan import`: another tool's trace as one of ours. */
#include "import/import.h"

#include <signal.h>

#include "cli/command.h"
#include "cli/output/progress_bar.h"
#include "cli/slips.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan import [OPTIONS] SOURCE\n"
    "\n"
    "Converts perf's samples, or decodes Intel PT into an instruction trace. SOURCE\n"
    "is a perf.data file, the trace.json of a bundle that LLDB saved, or a folder\n"
    "with either. Jitdumps and perf maps are read too, with no `perf inject`.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE  Write the trace here (" NSP_DEFAULT_TRACE ")\n"
    "      --sysroot DIR  Look for the traced machine's binaries under this, not /\n"
    "      --event NAME   Import this event's samples (the first that measures time)\n"
    "  -h, --help         Show this help\n"
    "\n"
    "Examples:\n"
    "  perf record -g -k mono ./program && nanospan import perf.data\n"
    "  perf record -e intel_pt//u ./program && nanospan import perf.data\n"
    "  nanospan import bundle/trace.json -o crash.data && nanospan dump crash.data\n";

enum {
    OPTION_ROOT = 256,
    OPTION_EVENT
};

static struct nsp_error *take(void *settings, int option, const char *value)
{
    struct nsp_import_options *options = settings;
    if (!*value)
        return nsp_error_create("the name is empty");
    if (option == NSP_OPERAND && options->source)
        return nsp_error_create("only one source can be imported; name the output with -o");
    if (option == 'o' && !strcmp(value, "-"))
        return nsp_error_create("name a file or a pipe, such as /dev/stdout");
    if (option == OPTION_ROOT)
        NSP_TRY(nsp_require_folder(value));
    *(option == 'o'            ? &options->output
      : option == OPTION_ROOT  ? &options->root
      : option == OPTION_EVENT ? &options->event
                               : &options->source) = value;
    return NULL;
}

static void print_result(const char *output, const struct nsp_import_result *result)
{
    NSP_EACH (warning, &result->warnings)
        nsp_warn(*warning);
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    NSP_AUTO_FREE char *faults =
        result->is_sampled
            ? nsp_format("%s lost and %s truncated", nsp_format_count(result->lost).text,
                         nsp_format_count(result->truncated).text)
            : nsp_format("%s gap%s", nsp_format_count(result->gaps).text, nsp_plural(result->gaps));
    uint64_t count = result->is_sampled ? result->samples : result->instructions;
    NSP_AUTO_FREE char *line =
        nsp_format("%s %s%s of %s thread%s, with %s; wrote %s to %s", nsp_format_count(count).text,
                   result->is_sampled ? "sample" : "instruction", nsp_plural(count),
                   nsp_format_count(result->threads).text, nsp_plural(result->threads), faults,
                   nsp_format_size(result->file_size).text, file);
    nsp_tell(line);
}

int nsp_command_import(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'},
        {"sysroot", required_argument, NULL, OPTION_ROOT},
        {"event", required_argument, NULL, OPTION_EVENT},
        {0},
    };
    static const struct nsp_syntax syntax = {
        .help = help, .letters = "o:", .options = long_options, .take = take};
    struct nsp_progress_bar bar = {0};
    struct nsp_import_options options = {.output = NSP_DEFAULT_TRACE, .progress = &bar.progress};
    int status = nsp_parse_arguments(&syntax, &options, argc, argv);
    if (status != NSP_GO_ON)
        return status;
    if (!options.source)
        return nsp_usage_error("import", "name a perf.data file or a bundle's trace.json");

    /* A closed pipe and a limit on file size are then errors like a full disk. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct nsp_import_result result = {0};
    nsp_progress_bar_start(&bar);
    struct nsp_error *err = nsp_import(&options, &result);
    nsp_progress_bar_stop(&bar);
    if (!err)
        print_result(options.output, &result);
    nsp_strings_release(&result.warnings);
    return err ? nsp_fail(err) : 0;
}
