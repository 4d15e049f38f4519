/* What `diff --json` has, by function and for the heaviest paths. */
#include <math.h>

#include "analysis/pruning.h"
#include "cli/diff/diff_output.h"
#include "cli/html/page.h"
#include "query/caveats.h"

enum {
    MOST_FUNCTIONS = 2000,
    MOST_PATHS = 8000,
};

static double weight_of(const struct nsp_pair *pair)
{
    return fmax(pair->sides[NSP_OLD].parts[NSP_PART_TOTAL].wall_ns,
                pair->sides[NSP_NEW].parts[NSP_PART_TOTAL].wall_ns);
}

/* Returns how many that have any weight are left out. */
static size_t choose_heaviest(struct nsp_pairing *paths)
{
    struct nsp_weights weights = {0};
    for (size_t i = 0; i < paths->count; i++)
        NSP_PUSH(&weights, weight_of(&paths->pairs[i]));
    double cutoff = fmax(nsp_weights_cutoff(&weights, MOST_PATHS), 0);
    size_t hidden = 0;
    for (size_t i = 0; i < paths->count; i++) {
        paths->subjects[i].chosen = weight_of(&paths->pairs[i]) > cutoff;
        hidden += !paths->subjects[i].chosen && weight_of(&paths->pairs[i]) > 0;
    }
    return hidden;
}

static void write_diff(struct nsp_page *page, const struct nsp_diff *diff, const char *name)
{
    nsp_page_begin_part(page, page->view);
    nsp_diff_write_json(diff);
    nsp_page_end_part(page, NULL, "%s", name);
}

struct nsp_error *nsp_page_write_comparison(struct nsp_page *page)
{
    struct nsp_view *view = page->view;
    if (!view->baseline)
        return NULL;
    NSP_CLEANUP(nsp_comparison_deinit) struct nsp_comparison comparison = {0};
    NSP_TRY(nsp_comparison_init(&comparison, view->baseline, view->trace, &(struct nsp_globs){0},
                                view->times));
    NSP_CLEANUP(nsp_caveats_deinit) struct nsp_caveats caveats = nsp_caveats_of(&comparison);
    struct nsp_diff diff = {.view = view,
                            .comparison = &comparison,
                            .rows = &comparison.functions,
                            .part = NSP_PART_SELF,
                            .notices = &caveats.notices,
                            .comparable = !caveats.objection};
    nsp_diff_order_rows(&diff);
    if (diff.order.count > MOST_FUNCTIONS)
        nsp_notices_add(&page->notes, "compare", NSP_REMARK,
                        "The table has the first %s of %s functions, real changes first; 'nanospan "
                        "diff --all' lists every one.",
                        nsp_format_count(MOST_FUNCTIONS).text,
                        nsp_format_count(diff.order.count).text);
    diff.order.count = NSP_MIN(diff.order.count, MOST_FUNCTIONS);
    write_diff(page, &diff, "diff-functions");
    NSP_RELEASE(&diff.order);

    NSP_CLEANUP(nsp_pairing_deinit) struct nsp_pairing paths = nsp_compare_paths(&comparison);
    size_t hidden = choose_heaviest(&paths);
    if (hidden)
        nsp_notices_add(&page->notes, "compare", NSP_REMARK,
                        "The graph leaves out the %s lightest call paths.",
                        nsp_format_count(hidden).text);
    diff.rows = &paths;
    diff.by_path = true;
    write_diff(page, &diff, "diff-paths");
    nsp_page_add_tab(page, "compare");
    return NULL;
}
