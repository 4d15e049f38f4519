/* `nanospan annotate`: a function's source and assembly, with how often each part ran. */
#include "cli/annotate/annotate_listing.h"
#include "cli/command.h"
#include "cli/module_files.h"
#include "cli/slips.h"
#include "query/samples/sample_counts.h"
#include "x86/decode.h"

static const char help[] =
    "Usage: nanospan annotate [OPTIONS] FUNCTION [FILE]\n"
    "\n"
    "Lists a function's instructions under their source lines, with the samples of\n"
    "each, or how often it ran. FUNCTION may be a glob. FILE holds samples or\n"
    "instructions, and is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "      --by WHAT        instruction (default), or line for the source alone\n"
    "      --source-dir DIR Look for source files here first\n"
    "      --all            Show every function that matches, not the 3 largest\n"
    "      --measure WHAT   Count instructions or samples\n" NSP_SAMPLES_HELP NSP_TEXT_HELP
    "\n" NSP_FILTER_HELP "\n"
    "Columns:\n"
    "  share     Of the function's own instructions or samples\n"
    "  count     Its runs or samples; of a line, the sum over its instructions\n"
    "  address   As the program or library was linked, and as objdump has it\n"
    "\n"
    "Examples:\n"
    "  nanospan annotate parse\n"
    "  nanospan annotate --by line 'Lexer::*'\n"
    "  nanospan annotate memcpy --under handle_request\n";

enum {
    OPTION_BY = NSP_VIEW_OWN_OPTION,
    OPTION_SOURCE,
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct nsp_annotation_style *settings = opaque;
    if (option == OPTION_SOURCE) {
        settings->folder = value;
        return nsp_require_folder(value);
    }
    settings->by_line = !strcmp(value, "line");
    return settings->by_line || !strcmp(value, "instruction")
               ? NULL
               : nsp_error_create("'%s' is not instruction or line", value);
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    (void)opaque;
    if (view->measure && !strcmp(view->measure, "time"))
        return nsp_error_create("an instruction has a count, but no time");
    return view->name ? NULL : nsp_error_create("name a function");
}

/* The trace keeps only the hottest code. */
static void add_missing_bytes(struct nsp_address_counts *addresses, struct nsp_module_files *files)
{
    NSP_EACH (address, addresses) {
        if (address->bytes || address->kind != NSP_FRAME_NATIVE || !address->address)
            continue;
        struct nsp_reader code = nsp_module_bytes(
            files, files->catalog->functions.items[address->host].module, address->address);
        struct nsp_insn insn;
        if (code.size && nsp_insn_decode(code.data, code.size, &insn)) {
            address->bytes = code.data;
            address->length = insn.length;
        }
    }
}

static struct nsp_error *show(struct nsp_view *view, void *settings)
{
    NSP_AUTO_VECTOR struct nsp_address_counts addresses = {0};
    if (!view->summary->of_samples)
        NSP_TRY(nsp_count_addresses(view->trace, &addresses));
    NSP_CLEANUP(nsp_globs_deinit) struct nsp_globs name = {0};
    NSP_TRY(nsp_globs_add(&name, view->name));
    NSP_AUTO_FREE bool *matches = NULL;
    NSP_TRY(nsp_trace_match(view->trace, "annotate", &name, &matches));
    NSP_CLEANUP(nsp_module_files_deinit)
    struct nsp_module_files files = {.catalog = view->summary->catalog};
    if (view->summary->of_samples) {
        addresses = nsp_count_sampled_addresses(view->trace, matches);
        add_missing_bytes(&addresses, &files);
    }
    NSP_AUTO_VECTOR struct nsp_function_rows rows = nsp_trace_functions(view->trace, view->times);
    NSP_AUTO_VECTOR struct nsp_annotations listings =
        nsp_annotations_find(&rows, &addresses, matches);
    if (view->json)
        nsp_annotations_write_json(view, &listings);
    else
        nsp_annotations_print(view, settings, &listings);
    return NULL;
}

int nsp_command_annotate(int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, OPTION_BY},
        {"source-dir", required_argument, NULL, OPTION_SOURCE},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .long_options = options,
                                                    .needs = NSP_NEED_FUNCTIONS,
                                                    .sample_flags = NSP_SAMPLES_ACCEPTED |
                                                                    NSP_SAMPLES_PREFERRED,
                                                    .takes_name = true,
                                                    .has_no_times = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    return nsp_view_run(&command, &(struct nsp_annotation_style){0}, argc, argv);
}
