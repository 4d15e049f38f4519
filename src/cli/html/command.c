/* `nanospan html`: one file that shows a whole trace in a browser. */
#include "cli/command.h"

#include "cli/export/export_file.h"
#include "cli/html/page.h"
#include "cli/slips.h"

static const char help[] =
    "Usage: nanospan html [OPTIONS] [FILE] -o OUT\n"
    "\n"
    "Writes one page that opens offline: an overview, a flame graph, the functions\n"
    "and why their slow calls were slow, a timeline, transactions, hot lines and\n"
    "ranks. FILE is " NSP_DEFAULT_TRACE " by default.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT     Write this file or pipe, not standard output\n"
    "      --baseline FILE  Compare with this older trace too\n"
    "      --source         Include the source text around hot lines\n"
    "      --source-dir DIR Likewise, and look for the files here first\n" NSP_SAMPLES_HELP
        NSP_TIMES_HELP "  -h, --help           Show this help\n"
    "\n" NSP_TXN_HELP "\n" NSP_FILTER_HELP
    "  Transactions are filtered only by time, thread, process and rank.\n"
    "\n"
    "Examples:\n"
    "  nanospan html -o report.html\n"
    "  nanospan html --from 2s --to 2.1s -o hiccup.html   More detail, of less time\n"
    "  nanospan html --baseline old.data new.data -o change.html\n";

enum {
    OPTION_BASELINE = NSP_VIEW_OWN_OPTION,
    OPTION_SOURCE,
    OPTION_SOURCE_DIR,
};

struct settings {
    const char *output, *baseline;
    const char *source_folder; /* As nsp_page_write_lines takes it. */
};

static struct nsp_error *take_option(void *opaque, int option, const char *value)
{
    struct settings *settings = opaque;
    if (option == OPTION_SOURCE) {
        settings->source_folder = settings->source_folder ? settings->source_folder : "";
        return NULL;
    }
    *(option == OPTION_BASELINE     ? &settings->baseline
      : option == OPTION_SOURCE_DIR ? &settings->source_folder
                                    : &settings->output) = value;
    if (!*value)
        return nsp_error_create("the name is empty");
    return option == OPTION_SOURCE_DIR ? nsp_require_folder(value) : NULL;
}

static struct nsp_error *prepare(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    view->baseline_path = settings->baseline;
    view->filter.lenient = settings->baseline;
    view->json = true; /* Notices are then whole. */
    if (!settings->output && isatty(STDOUT_FILENO))
        return nsp_error_create("name a file to write, as in: nanospan html -o report.html");
    return nsp_txn_bounds_check(&view->query.bounds);
}

static struct nsp_error *read_outline(struct nsp_page *page)
{
    nsp_page_read_outline(page, nsp_page_begin_survey(page));
    return NULL;
}

static struct nsp_error *read_timeline(struct nsp_page *page)
{
    struct nsp_error *err =
        page->transactions ? nsp_page_write_beside(page, read_outline, nsp_page_write_transactions)
                           : read_outline(page);
    nsp_page_close_transactions(page);
    nsp_page_write_timeline(page);
    struct nsp_error *later = nsp_page_finish_survey(page); /* It must follow its beginning. */
    nsp_error_destroy(err ? later : NULL);
    return err ? err : later;
}

static struct nsp_error *write_figures(struct nsp_page *page)
{
    nsp_page_write_functions(page);
    nsp_page_write_details(page);
    nsp_page_write_flames(page);
    return NULL;
}

static struct nsp_error *write_page(struct nsp_page *page, const struct settings *settings)
{
    const struct nsp_view *view = page->view;
    page->functions = nsp_trace_functions(view->trace, view->times);
    /* Between the timestamps of an instruction trace, times are only interpolated. */
    if (!view->summary->of_samples && !view->summary->by_instructions)
        page->tails = nsp_find_tails(&page->functions, view->summary->step_ns);
    nsp_page_choose_table(page);
    NSP_TRY(nsp_page_open_transactions(page));
    nsp_page_write_head(page);
    nsp_page_write_parallel(page);
    NSP_TRY(nsp_page_write_comparison(page));
    if (view->summary->of_samples) { /* Its figures and its timeline have one source. */
        NSP_TRY(read_timeline(page));
        NSP_TRY(write_figures(page));
    } else {
        NSP_TRY(nsp_page_write_beside(page, read_timeline, write_figures));
    }
    nsp_page_write_thread_flames(page);
    NSP_TRY(nsp_page_write_lines(page, settings->source_folder));
    nsp_page_write_findings(page);
    NSP_TRY(nsp_page_write_explanations(page));
    nsp_page_write_overview(page);
    return NULL;
}

static void tell_warnings(const struct nsp_view *view)
{
    NSP_CLEANUP(nsp_notices_deinit)
    struct nsp_notices notices = nsp_notices_of(view->trace, (struct nsp_notice_style){0});
    NSP_EACH (notice, &notices)
        if (notice->warning)
            nsp_warn(notice->message);
}

static struct nsp_error *show(struct nsp_view *view, void *opaque)
{
    const struct settings *settings = opaque;
    NSP_TRY(nsp_page_check_built());
    NSP_CLEANUP(nsp_export_file_close) struct nsp_export_file file = {0};
    if (view->baseline_path)
        NSP_TRY(nsp_export_file_check(settings->output, view->baseline_path));
    NSP_TRY(nsp_export_file_open(&file, settings->output, view->path));
    if (!file.is_regular) /* Whatever reads it may write to the terminal too. */
        nsp_progress_bar_stop(&view->screen.bar);

    NSP_CLEANUP(nsp_page_deinit) struct nsp_page page = {.view = view, .file = file.stream};
    NSP_TRY(write_page(&page, settings));
    nsp_progress_bar_stop(&view->screen.bar);
    tell_warnings(view);
    return nsp_export_file_commit(&file);
}

int nsp_command_html(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"baseline", required_argument, NULL, OPTION_BASELINE},
        {"source", no_argument, NULL, OPTION_SOURCE},
        {"source-dir", required_argument, NULL, OPTION_SOURCE_DIR},
        {0},
    };
    static const struct nsp_view_command command = {.help = help,
                                                    .short_options = "o:",
                                                    .long_options = options,
                                                    .needs = NSP_NEED_CALLS,
                                                    .sample_flags =
                                                        NSP_SAMPLES_ACCEPTED | NSP_SAMPLES_BESIDE,
                                                    .writes_file = true,
                                                    .has_query = true,
                                                    .take_option = take_option,
                                                    .prepare = prepare,
                                                    .show = show};
    return nsp_view_run(&command, &(struct settings){0}, argc, argv);
}
