/* What `explain` says of each row of the function table, from one survey of them all. */
#include "cli/explain/explain_output.h"
#include "cli/html/page.h"
#include "cli/html/prose.h"
#include "query/explain/survey.h"
#include "text/text.h"
#include "text/units.h"

#define SURVEY_EVENTS 12e6

enum {
    FINDINGS_IN_A_PART = 256, /* As in web/src/views/explanation.ts. */
    PAGE_BYTES = 9300000,     /* It leaves room for the glossary and the page's own code. */
    FEWEST_BYTES = 1000000,
};

static void write_entry(struct nsp_page *page, const struct nsp_survey *survey,
                        struct nsp_json *json, uint32_t function, struct nsp_glossary *glossary)
{
    const struct nsp_explanation *explanation = nsp_survey_of(survey, function);
    if (!explanation) {
        nsp_json_null(json, NULL);
        return;
    }
    struct nsp_view view = *page->view;
    nsp_json_begin_object(json, NULL);
    if (explanation->is_sampled)
        nsp_json_bool(json, "sampled", true);
    if (explanation->slow && explanation->verdict != NSP_TOO_FEW) {
        const struct nsp_stretch *slowest = &explanation->slowest.stretch;
        nsp_json_begin_object(json, "slowest");
        nsp_json_integer(json, "tid", view.trace->whole->threads.items[slowest->thread].tid);
        nsp_json_integer(json, "start_ns", slowest->start_ns);
        nsp_json_integer(json, "end_ns", slowest->end_ns);
        nsp_json_end_object(json);
    }
    struct nsp_prose prose;
    nsp_prose_open(&prose);
    view.terminal = prose.terminal;
    view.all = false;
    nsp_explain_print_findings(&view, &survey->question, explanation);
    nsp_prose_write_short(&prose, json, glossary);
    nsp_json_end_object(json);
}

static void write_glossary(struct nsp_page *page, const struct nsp_glossary *glossary)
{
    struct nsp_json json;
    nsp_page_begin_json(page, &json);
    nsp_json_begin_array(&json, "words");
    NSP_EACH (word, &glossary->words)
        nsp_json_string(&json, NULL, *word);
    nsp_json_end_array(&json);
    nsp_page_end_part(page, &json, "glossary");
}

/* Returns how many rows got them. */
static size_t write_parts(struct nsp_page *page, const struct nsp_survey *survey)
{
    NSP_CLEANUP(nsp_glossary_deinit) struct nsp_glossary glossary = {0};
    uint64_t limit = NSP_MAX(page->size + FEWEST_BYTES, PAGE_BYTES);
    size_t done = 0;
    while (done < page->table.count && page->size < limit) {
        size_t part = done / FINDINGS_IN_A_PART;
        struct nsp_json json;
        nsp_page_begin_json(page, &json);
        nsp_json_begin_array(&json, "findings");
        for (; done < NSP_MIN((part + 1) * FINDINGS_IN_A_PART, page->table.count); done++)
            write_entry(page, survey, &json, page->table.items[done].function, &glossary);
        nsp_json_end_array(&json);
        nsp_page_end_part(page, &json, "findings-%zu", part);
    }
    write_glossary(page, &glossary);
    return done;
}

struct nsp_scan_guest nsp_page_begin_survey(struct nsp_page *page)
{
    struct nsp_view *view = page->view;
    if (!page->functions.count || view->summary->catalog->omitted.timeline ||
        view->summary->of_samples || view->trace->flow_functions)
        return (struct nsp_scan_guest){0};
    page->survey = nsp_alloc(1, sizeof *page->survey);
    return nsp_survey_begin(page->survey, view->trace,
                            (struct nsp_survey_request){.rows = &page->functions,
                                                        .wanted = &page->table,
                                                        .tails = &page->tails,
                                                        .filter = &view->filter,
                                                        .times = view->times,
                                                        .events = SURVEY_EVENTS});
}

struct nsp_error *nsp_page_finish_survey(struct nsp_page *page)
{
    return page->survey ? nsp_survey_finish(page->survey) : NULL;
}

void nsp_page_end_survey(struct nsp_page *page)
{
    if (page->survey)
        nsp_survey_deinit(page->survey);
    free(page->survey);
}

void nsp_page_write_findings(struct nsp_page *page)
{
    const struct nsp_survey *survey = page->survey;
    if (!survey)
        return;
    size_t done = write_parts(page, survey), sampled = 0;
    NSP_EACH (explanation, &survey->explanations)
        sampled += explanation->is_sampled;
    if (sampled)
        nsp_notices_add(&page->notes, "functions", NSP_REMARK,
                        "For %s function%s, the causes of slow calls are estimated from a sample; "
                        "'nanospan explain NAME' reads every call.",
                        nsp_format_count(sampled).text, nsp_plural(sampled));
    if (done < page->table.count)
        nsp_notices_add(&page->notes, "functions", NSP_REMARK,
                        "The page has room to explain only the %s largest functions.",
                        nsp_format_count(done).text);
}
