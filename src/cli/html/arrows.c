/* The timeline's arrows: from each send to its receive, and from each launch to what it ran on a
 * device. */
#include "query/parallel/arrows.h"
#include "analysis/pruning.h"
#include "cli/html/page.h"
#include "query/parallel/activity.h"
#include "text/units.h"
#include "trace/parallel.h"

enum {
    MOST_ARROWS = 40000 /* Of each kind. */
};

static void write_arrow(struct nsp_json *json, const struct nsp_activity *activity,
                        const struct nsp_operation *send)
{
    const struct nsp_operation *receive = nsp_receive_of(activity, send);
    double step_ns = activity->trace->whole->step_ns;
    nsp_json_begin_object(json, NULL);
    nsp_json_integer(json, "from_thread", activity->calls.items[send->start_call].thread);
    nsp_json_integer(json, "from_ns", nsp_ns_of_steps(send->start, step_ns));
    nsp_json_integer(json, "to_thread", activity->calls.items[receive->end_call].thread);
    nsp_json_integer(json, "to_ns", nsp_ns_of_steps(receive->end, step_ns));
    nsp_json_integer(json, "bytes", send->bytes);
    nsp_json_end_object(json);
}

static double steps_in_flight(const struct nsp_activity *activity, const struct nsp_operation *send)
{
    return (double)(NSP_MAX(nsp_receive_of(activity, send)->end, send->start) - send->start);
}

void nsp_page_write_arrows(struct nsp_page *page, struct nsp_json *json)
{
    struct nsp_trace *trace = page->view->trace;
    const struct nsp_activity *activity = trace->activity;
    if (!activity || page->view->summary->of_samples)
        return;
    NSP_AUTO_FREE bool *is_chosen = nsp_focus_thread_set(trace, &trace->focus);
    struct nsp_weights lengths = {0};
    NSP_EACH (send, &activity->operations)
        if (nsp_message_is_in_focus(activity, is_chosen, send))
            NSP_PUSH(&lengths, steps_in_flight(activity, send));
    size_t count = lengths.count;
    double cutoff = nsp_weights_cutoff(&lengths, MOST_ARROWS);
    nsp_json_begin_array(json, "arrows");
    NSP_EACH (send, &activity->operations)
        if (nsp_message_is_in_focus(activity, is_chosen, send) &&
            steps_in_flight(activity, send) > cutoff)
            write_arrow(json, activity, send);
    nsp_json_end_array(json);
    if (cutoff >= 0)
        nsp_notices_add(&page->notes, "timeline", NSP_REMARK,
                        "Of %s messages, the timeline has those that took over %s.",
                        nsp_format_count(count).text,
                        nsp_format_time(cutoff * trace->whole->step_ns).text);
}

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
    double cutoff = nsp_weights_cutoff(&lengths, MOST_ARROWS);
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
