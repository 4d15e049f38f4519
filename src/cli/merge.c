/* `nanospan merge`: several traces, or a folder of them, as one file. */
#include "analysis/joined/joined.h"
#include "cli/command.h"
#include "cli/export/export_file.h"
#include "cli/output/progress_bar.h"
#include "text/text.h"
#include "text/units.h"

static const char help[] =
    "Usage: nanospan merge [FILE...] -o OUT\n"
    "\n"
    "Makes one file of several traces, or of a folder with a trace for each rank.\n"
    "Nothing is lost or changed. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT  Write this file or pipe; an earlier trace is kept as OUT.old\n"
    "  -h, --help        Show this help\n"
    "\n"
    "Examples:\n"
    "  nanospan merge -o job.data\n"
    "  nanospan merge client.data server.data -o both.data\n";

struct settings {
    struct NSP_VECTOR(const char *) inputs;
    const char *output;
};

static struct nsp_error *take(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    if (!*value)
        return nsp_error_create("the name is empty");
    if (option == NSP_OPERAND)
        NSP_PUSH(&settings->inputs, value);
    else
        settings->output = value;
    return NULL;
}

/* Every call of a part that is named twice would count twice. */
static struct nsp_error *refuse_repeats(const struct nsp_trace_places *places)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map seen = {0};
    NSP_EACH (place, places) {
        struct stat status;
        if (!place->size || stat(place->path, &status))
            continue;
        NSP_AUTO_FREE char *identity =
            nsp_format("%lu %lu %lu", status.st_dev, status.st_ino, place->offset);
        if (nsp_map_get(&seen, nsp_map_key_of(identity)))
            return nsp_error_create("%s is named twice", place->path);
        nsp_map_put(&seen, nsp_map_key_of(identity), 1);
    }
    return NULL;
}

static struct nsp_error *open_inputs(const struct settings *settings, struct nsp_progress *progress,
                                     struct nsp_summary **out)
{
    NSP_CLEANUP(nsp_trace_places_deinit) struct nsp_trace_places places = {0};
    struct stat output;
    bool exists =
        !(strcmp(settings->output, "-") != 0 ? stat(settings->output, &output) : fstat(1, &output));
    NSP_EACH (input, &settings->inputs) {
        if (exists && nsp_trace_includes(*input, &output))
            return nsp_error_create("cannot write %s: it is one of the traces to be merged",
                                    settings->output);
        NSP_TRY(nsp_trace_places_add(&places, *input, NULL));
    }
    NSP_TRY(refuse_repeats(&places));
    return nsp_summary_open_joined(
        &places, settings->inputs.count == 1 ? settings->inputs.items[0] : "these traces", progress,
        out);
}

static struct nsp_error *write_merged(const struct settings *settings,
                                      const struct nsp_summary *summary,
                                      struct nsp_progress *progress, uint64_t *size)
{
    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    NSP_TRY(nsp_export_file_open_trace(&file, settings->output, settings->inputs.items[0]));
    if (file.is_terminal)
        return nsp_error_create("a trace is binary: name a file with -o");
    NSP_TRY(
        nsp_trace_places_merge(&nsp_summary_joined(summary)->places, file.stream, progress, size));
    return nsp_export_file_commit(&file);
}

static void print_result(const char *output, const struct nsp_summary *summary, uint64_t size)
{
    if (summary->damage)
        nsp_warn(summary->damage);
    NSP_EACH (warning, &summary->catalog->warnings)
        nsp_warn(*warning);
    size_t parts = nsp_summary_joined(summary)->parts.count;
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    NSP_AUTO_FREE char *line = nsp_format("%s event%s of %s trace%s; wrote %s to %s",
                                          nsp_format_count(summary->events).text,
                                          nsp_plural(summary->events), nsp_format_count(parts).text,
                                          nsp_plural(parts), nsp_format_size(size).text, file);
    nsp_tell(line);
}

static int merge(const struct settings *settings)
{
    struct nsp_progress_bar bar = {0};
    struct nsp_summary *summary = NULL;
    uint64_t size = 0;
    nsp_progress_bar_start(&bar);
    struct nsp_error *err = open_inputs(settings, &bar.progress, &summary);
    if (!err) {
        nsp_summary_verify(summary);
        err = write_merged(settings, summary, &bar.progress, &size);
    }
    nsp_progress_bar_stop(&bar);
    if (!err)
        print_result(settings->output, summary, size);
    nsp_summary_destroy(summary);
    return err ? nsp_fail(err) : 0;
}

int nsp_command_merge(int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'}, {0}};
    static const struct nsp_syntax syntax = {
        .help = help, .letters = "o:", .options = options, .take = take};
    struct settings settings = {0};
    int status = nsp_parse_arguments(&syntax, &settings, argc, argv);
    if (!settings.inputs.count)
        NSP_PUSH(&settings.inputs, NSP_DEFAULT_TRACE);
    if (status == NSP_GO_ON)
        status = settings.output ? merge(&settings)
                                 : nsp_usage_error("merge", "name the merged file with -o");
    NSP_RELEASE(&settings.inputs);
    return status;
}
