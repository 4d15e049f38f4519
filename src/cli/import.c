/* `nanospan import`: another tool's trace as one of ours. */
#include "import/import.h"

#include <signal.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "cli/progress_bar.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan import [OPTIONS] SOURCE\n"
    "\n"
    "Decodes Intel PT into an instruction trace. SOURCE is a perf.data file, the\n"
    "trace.json of a bundle that LLDB saved, or a folder with either.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE  Write the trace here (" NSP_DEFAULT_TRACE ")\n"
    "      --root FOLDER  Look for the traced machine's binaries under this, not /\n"
    "  -h, --help         Show this help\n"
    "\n"
    "Examples:\n"
    "  perf record -e intel_pt//u ./program && nanospan import perf.data\n"
    "  nanospan import bundle/trace.json -o crash.data && nanospan dump crash.data\n";

enum {
    OPTION_ROOT = 256
};

static struct nsp_error *take(void *settings, int option, const char *value)
{
    struct nsp_import_options *options = settings;
    struct stat entry;
    if (!*value)
        return nsp_error_create("the name is empty");
    if (option == NSP_OPERAND && options->source)
        return nsp_error_create("only one source can be imported; name the output with -o");
    if (option == OPTION_ROOT && (stat(value, &entry) || !S_ISDIR(entry.st_mode)))
        return nsp_error_create("%s is not a folder", value);
    *(option == 'o'           ? &options->output
      : option == OPTION_ROOT ? &options->root
                              : &options->source) = value;
    return NULL;
}

static void print_result(const char *output, const struct nsp_import_result *result)
{
    NSP_EACH (warning, &result->warnings) {
        NSP_AUTO_FREE char *line = nsp_format("warning: %s", *warning);
        nsp_tell(line);
    }
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    NSP_AUTO_FREE char *line =
        nsp_format("%s instruction%s of %s thread%s, with %s gap%s; wrote %s to %s",
                   nsp_format_count(result->instructions).text, nsp_plural(result->instructions),
                   nsp_format_count(result->threads).text, nsp_plural(result->threads),
                   nsp_format_count(result->gaps).text, nsp_plural(result->gaps),
                   nsp_format_size(result->file_size).text, file);
    nsp_tell(line);
}

int nsp_command_import(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'},
        {"root", required_argument, NULL, OPTION_ROOT},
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
