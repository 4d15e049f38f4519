/* The timeline's arrows from each launch to what it ran on a device. */
#include "analysis/pruning.h"
#include "cli/html/page.h"
#include "query/parallel/arrows.h"
#include "text/units.h"
#include "trace/parallel.h"

enum {
    MOST_LAUNCHES = 40000
};

struct end {
    struct nsp_arrow_end arrow;
    uint64_t start_ns, duration_ns;
    uint32_t thread;
};

struct ends NSP_VECTOR(struct end);

static int by_arrow(const void *left, const void *right)
{
    const struct end *a = left, *b = right;
    return a->arrow.id != b->arrow.id             ? NSP_COMPARE(a->arrow.id, b->arrow.id)
           : a->arrow.is_head != b->arrow.is_head ? NSP_COMPARE(a->arrow.is_head, b->arrow.is_head)
                                                  : NSP_COMPARE(a->start_ns, b->start_ns);
}

/* Each launch comes just before its work, of which a graph's has several. */
static struct ends find_ends(struct nsp_trace *trace)
{
    struct ends ends = {0};
    NSP_CLEANUP(nsp_arrows_deinit) struct nsp_arrows arrows = nsp_arrows_find_launches(trace);
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    nsp_error_destroy(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
    if (!cursor)
        return ends;
    nsp_cursor_want(cursor, arrows.has_ends);
    for (const struct nsp_span *span; (span = nsp_cursor_next_span(cursor));) {
        if (!arrows.has_ends[span->function])
            continue;
        size_t count = 0;
        const struct nsp_value *arguments = nsp_cursor_arguments(cursor, &count);
        struct nsp_arrow_end arrow = nsp_arrow_at(&arrows, span, arguments, count);
        if (arrow.id)
            NSP_PUSH(&ends, {arrow, span->start_ns, span->raw_ns, span->thread});
    }
    NSP_SORT(&ends, by_arrow);
    return ends;
}

static bool has_device(const struct nsp_summary *summary)
{
    NSP_EACH (thread, &summary->threads)
        if (thread->tid >= NSP_FIRST_DEVICE_TID)
            return true;
    return false;
}

void nsp_page_write_launches(struct nsp_page *page, struct nsp_json *json)
{
    if (page->view->summary->of_samples || !has_device(page->view->summary))
        return;
    NSP_AUTO_VECTOR struct ends ends = find_ends(page->view->trace);
    struct nsp_weights lengths = {0};
    NSP_EACH (end, &ends)
        if (end->arrow.is_head)
            NSP_PUSH(&lengths, (double)end->duration_ns);
    double cutoff = nsp_weights_cutoff(&lengths, MOST_LAUNCHES);
    const struct end *launch = NULL;
    nsp_json_begin_array(json, "launches");
    NSP_EACH (end, &ends) {
        if (!end->arrow.is_head) {
            launch = end;
        } else if (launch && launch->arrow.id == end->arrow.id &&
                   (double)end->duration_ns > cutoff) {
            nsp_json_begin_object(json, NULL);
            nsp_json_integer(json, "from_thread", launch->thread);
            nsp_json_integer(json, "from_ns", launch->start_ns);
            nsp_json_integer(json, "to_thread", end->thread);
            nsp_json_integer(json, "to_ns", end->start_ns);
            nsp_json_end_object(json);
        }
    }
    nsp_json_end_array(json);
    if (cutoff >= 0)
        nsp_notices_add(&page->notes, "timeline", NSP_REMARK,
                        "Arrows lead only to the work on a device that took over %s.",
                        nsp_format_time(cutoff).text);
}
