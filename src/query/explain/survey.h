/* Explains many functions in about the time of one. Their slow and typical calls are counted
 * exactly; the causes come from as many of those as a budget allows. */
#pragma once

#include "query/explain/explanation.h"
#include "query/scan.h"
#include "query/tails.h"

struct nsp_survey_request {
    const struct nsp_function_rows *rows;   /* The trace's, in `times`. */
    const struct nsp_function_rows *wanted; /* Those of them whose names are to be explained. */
    const struct nsp_tails *tails;          /* The first ones get most of the budget. */
    struct nsp_filter *filter;              /* The trace's. */
    enum nsp_times times;
    double events; /* About how many to read in detail. */
};

/* A zeroed one is empty. */
struct nsp_survey {
    struct nsp_question question; /* What was asked of each. It has no name or query. */
    struct NSP_VECTOR(struct nsp_explanation) explanations;
    uint32_t *numbers; /* By function: that of its name's explanation, from 1; or 0. */
    struct nsp_surveying *surveying;
};

/* As nsp_explain would, for the name of each timed function that is wanted. `trace` must have been
 * opened for NSP_NEED_TIMELINE, and be no instruction trace. It borrows what the request does, and
 * must not move. The guest, which may be zeroed, saves a pass if another reader lets it in. */
struct nsp_scan_guest nsp_survey_begin(struct nsp_survey *survey, struct nsp_trace *trace,
                                       struct nsp_survey_request request);

/* Must follow the above. Deinit even after an error. */
struct nsp_error *nsp_survey_finish(struct nsp_survey *survey);

/* NULL if it has none. */
const struct nsp_explanation *nsp_survey_of(const struct nsp_survey *survey, uint32_t function);

void nsp_survey_deinit(struct nsp_survey *survey);
