/* `explain` for the first suspects. Those that the survey lacks each take a pass over the timeline,
 * so a large trace gets few, and only of the time around their slowest instances. */
#include <inttypes.h>

#include "analysis/joined/joined.h"
#include "base/parallel.h"
#include "cli/explain/explain_output.h"
#include "cli/html/page.h"
#include "cli/html/prose.h"
#include "query/explain/survey.h"
#include "query/refocus.h"
#include "text/text.h"
#include "text/units.h"

/* Work is counted in calls that are read. */
#define WHOLE_BUDGET 32e6
#define WINDOW_BUDGET 26e6
#define MARGIN_CALLS 1e6  /* Around a slowest instance, for typical ones to hold it against. */
#define FUNCTION_CALLS 10 /* What finding the name costs, for each function of the trace. */
#define INSTRUCTION_CALLS 0.1
#define PASSES 2 /* Of a window or a transaction. */

enum {
    FEWEST_JOBS = 6 /* Past the budget, windows make up this number. */
};

struct job {
    const struct nsp_suspect *suspect;
    struct nsp_time_span window; /* Empty for all of the focus. */
    struct nsp_trace *trace;     /* Borrowed. */
    char *glob;
    struct nsp_txn_query no_query;
    struct nsp_question question;
    struct nsp_explanation explanation;
    struct nsp_error *error;
};

struct jobs NSP_VECTOR(struct job);

static double calls_in(const struct nsp_trace *trace, struct nsp_time_span span)
{
    const struct nsp_summary *whole = trace->whole;
    double calls = whole->catalog->has_instructions
                       ? INSTRUCTION_CALLS * (double)whole->instructions
                       : (double)whole->calls * nsp_trace_share_of(trace, span);
    return calls + FUNCTION_CALLS * (double)whole->catalog->functions.count;
}

/* That of a function, or of a transaction that is no more than a function's calls; or NULL. */
static const struct nsp_explanation *find_surveyed(const struct nsp_page *page,
                                                   const struct nsp_suspect *suspect)
{
    const struct nsp_survey *survey = page->survey;
    if (!survey)
        return NULL;
    if (suspect->tail)
        return nsp_survey_of(survey, suspect->tail->row->function);
    const struct nsp_txn_query *query = &page->view->query;
    if (query->bounds.begin.count || query->conditions.count || query->warm_up_count ||
        query->warm_up_ns || nsp_page_filters_calls(page))
        return NULL;
    NSP_EACH (function, &page->view->summary->catalog->functions)
        if (nsp_is_probe(function))
            return NULL;
    NSP_EACH (explanation, &survey->explanations)
        if (!strcmp(explanation->subject.name, suspect->name))
            return explanation;
    return NULL;
}

static void write_entry(struct nsp_view view, struct nsp_json *json, const struct job *job,
                        const struct nsp_explanation *explanation)
{
    nsp_json_begin_object(json, NULL);
    nsp_json_optional(json, "function_id", job->suspect->tail,
                      job->suspect->tail ? job->suspect->tail->row->function : 0);
    nsp_json_optional(json, "window_from_ns", job->window.to_ns, job->window.from_ns);
    nsp_json_optional(json, "window_to_ns", job->window.to_ns, job->window.to_ns);
    nsp_json_bool(json, "sampled", explanation->is_sampled);
    nsp_explain_write_members(&view, json, explanation);
    struct nsp_prose prose;
    nsp_prose_open(&prose);
    view.terminal = prose.terminal;
    view.all = true;
    nsp_explain_print_findings(&view, &job->question, explanation);
    nsp_prose_write_json(&prose, json);
    nsp_json_end_object(json);
}

/* Writes those that need no job. */
static struct jobs plan(const struct nsp_page *page, struct nsp_json *json)
{
    const struct nsp_trace *trace = page->view->trace;
    double whole = calls_in(trace, nsp_trace_focused_time(trace));
    double left = WHOLE_BUDGET, left_for_windows = WINDOW_BUDGET;
    struct jobs jobs = {0};
    NSP_EACH (suspect, &page->suspects) {
        double cost = suspect->tail ? whole : PASSES * whole;
        const struct nsp_explanation *surveyed = find_surveyed(page, suspect);
        if (surveyed && (suspect->tail || cost > left)) {
            if (!suspect->tail || suspect->tail < page->tails.items + NSP_PAGE_OVERVIEW_ROWS)
                write_entry(*page->view, json,
                            &(struct job){.suspect = suspect, .question = page->survey->question},
                            surveyed);
            continue;
        }
        if (cost <= left) {
            left -= cost;
            NSP_PUSH(&jobs, {.suspect = suspect});
            continue;
        }
        /* The calls of an instruction trace can be told only from its start. */
        if (jobs.count >= FEWEST_JOBS || !suspect->time.to_ns || trace->flow_functions)
            continue;
        struct nsp_time_span window =
            nsp_trace_widen(trace, suspect->time, MARGIN_CALLS / (double)trace->whole->calls);
        cost = PASSES * calls_in(trace, window);
        if (cost <= left_for_windows) {
            left_for_windows -= cost;
            NSP_PUSH(&jobs, {.suspect = suspect, .window = window});
        }
    }
    return jobs;
}

/* *trace is NULL until its first job. */
static void prepare_job(struct nsp_page *page, struct job *job, struct nsp_trace **trace)
{
    struct nsp_view *view = page->view;
    struct nsp_filter filter =
        job->suspect->tail ? view->filter : nsp_page_transaction_filter(page);
    NSP_AUTO_FREE char *text = filter.text ? nsp_strdup(filter.text) : NULL;
    if (job->window.to_ns) {
        filter.from = (struct nsp_moment){.ns = job->window.from_ns, .given = true};
        filter.to = (struct nsp_moment){.ns = job->window.to_ns, .given = true};
        nsp_text_append(&text, " ", "--from %" PRIu64 "ns --to %" PRIu64 "ns", filter.from.ns,
                        filter.to.ns);
        filter.text = text;
    }
    job->glob = nsp_glob_quote(job->suspect->name);
    job->question =
        (struct nsp_question){.name = job->glob,
                              .query = job->suspect->tail ? &job->no_query : &view->query,
                              .percentile = NSP_DEFAULT_PERCENTILE,
                              .times = view->times};
    job->error = *trace
                     ? nsp_trace_refocus(*trace, &filter)
                     : nsp_trace_open_narrowed(view->path, &filter, NSP_NEED_TIMELINE, NULL, trace);
    job->trace = *trace;
}

static void explain(void *item)
{
    struct job *job = item;
    if (!job->error)
        job->error = nsp_explain(job->trace, &job->question, &job->explanation);
}

static void end_job(struct job *job)
{
    nsp_explanation_deinit(&job->explanation);
    nsp_txn_query_deinit(&job->no_query);
    nsp_error_destroy(job->error);
    free(job->glob);
}

/* Each needs a trace of its own, and opening one of several clocks takes a pass. Matching a query's
 * globs writes to them. */
static size_t workers_for(const struct nsp_view *view, size_t jobs)
{
    const struct nsp_joined *joined = nsp_summary_joined(view->trace->whole);
    return view->query.given || (joined && joined->clocks.count > 1) ? 1
                                                                     : nsp_parallel_pieces(jobs, 1);
}

struct nsp_error *nsp_page_write_explanations(struct nsp_page *page)
{
    struct nsp_view *view = page->view;
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_array(&json, "explanations");
    NSP_AUTO_VECTOR struct jobs jobs = plan(page, &json);
    struct nsp_trace *traces[NSP_MOST_WORKERS] = {view->trace};
    size_t workers = workers_for(view, jobs.count), functions = 0;
    for (size_t next = 0; next < jobs.count; next += workers) {
        struct job *batch = &jobs.items[next];
        size_t count = NSP_MIN(workers, jobs.count - next);
        for (size_t i = 0; i < count; i++)
            prepare_job(page, &batch[i], &traces[i]);
        nsp_parallel_run(explain, batch, count, sizeof *batch);
        for (struct job *job = batch; job < batch + count; job++) {
            if (!job->error)
                write_entry(nsp_page_view_of(page, job->trace), &json, job, &job->explanation);
            functions += !job->error && job->suspect->tail;
            end_job(job);
        }
    }
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "explanations");
    for (size_t i = 1; i < workers; i++)
        nsp_trace_close(traces[i]);
    if (view->trace->flow_functions && functions < page->tails.count)
        nsp_notices_add(&page->notes, "functions", NSP_REMARK,
                        "Slow calls are explained for %s of the worst tails; 'nanospan explain "
                        "NAME' does any function.",
                        nsp_format_count(functions).text);
    return jobs.count ? nsp_trace_refocus(view->trace, &view->filter) : NULL;
}
