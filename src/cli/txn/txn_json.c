#include "cli/output/counter_output.h"
#include "cli/txn/txn_output.h"

struct writer {
    const struct nsp_txn_reader *reader;
    struct nsp_json *json;
};

static void write_sums(struct writer *writer, const struct nsp_txn_times *times)
{
    struct nsp_json *json = writer->json;
    bool known = writer->reader->trace->whole->catalog->scheduling;
    nsp_json_integer(json, "suspended_ns", times->suspended_ns);
    nsp_json_optional(json, "off_cpu_ns", known, times->off_cpu_ns);
    nsp_json_optional(json, "preemptions", known, times->preemptions);
    nsp_json_optional(json, "migrations", known, times->migrations);
    known = writer->reader->sites.knows_heap;
    nsp_json_optional(json, "allocations", known, times->heap.allocations);
    nsp_json_optional(json, "allocated_bytes", known, times->heap.bytes);
    nsp_json_optional(json, "frees", known, times->heap.frees);
}

static void write_spread(struct writer *writer, const struct nsp_txn_spread *spread)
{
    struct nsp_json *json = writer->json;
    bool any = spread->count;
    struct nsp_txn_figures figures = any ? nsp_txn_figures_of(spread) : (struct nsp_txn_figures){0};
    nsp_json_integer(json, "count", spread->count);
    nsp_json_time(json, "min_ns", any, figures.min_ns);
    nsp_json_time(json, "mean_ns", any, figures.mean_ns);
    nsp_json_time(json, "p50_ns", any, figures.p50_ns);
    nsp_json_time(json, "p95_ns", any, figures.p95_ns);
    nsp_json_time(json, "p99_ns", any, figures.p99_ns);
    nsp_json_time(json, "p999_ns", any, figures.p999_ns);
    nsp_json_time(json, "max_ns", any, figures.max_ns);
    nsp_json_time(json, "stddev_ns", any, figures.deviation_ns);
    nsp_json_integer(json, "total_ns", spread->sum_ns);
    nsp_json_optional(json, "error_ns", writer->reader->times != NSP_TIMES_RAW,
                      spread->times.error_ns);
    nsp_json_integer(json, "overhead_ns", spread->times.overhead_ns);
    write_sums(writer, &spread->times);
    nsp_write_counters(json, &writer->reader->counters, spread->counts, spread->count);
    NSP_AUTO_VECTOR struct nsp_bins bins = nsp_histogram_bins(&spread->histogram, NSP_FINEST_BINS);
    nsp_json_begin_array(json, "histogram");
    NSP_EACH (bin, &bins) {
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "from_ns", bin->first);
        nsp_json_integer(json, "to_ns", bin->end);
        nsp_json_integer(json, "count", bin->count);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_ends(struct writer *writer, uint32_t from, uint32_t to, bool is_wait)
{
    nsp_json_string(writer->json, "from", nsp_txn_point_name(writer->reader, from));
    nsp_json_string(writer->json, "to", nsp_txn_point_name(writer->reader, to));
    nsp_json_bool(writer->json, "wait", is_wait);
}

static void write_route(struct writer *writer, const struct nsp_txn_route *route)
{
    struct nsp_json *json = writer->json;
    write_spread(writer, &route->whole);
    nsp_json_begin_array(json, "segments");
    NSP_EACH (segment, &route->segments) {
        nsp_json_begin_object(json, NULL);
        write_ends(writer, segment->from, segment->to, segment->is_wait);
        nsp_json_integer(json, "passes", segment->passes);
        write_spread(writer, segment);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_group(struct writer *writer, const struct nsp_txn_group *group)
{
    struct nsp_json *json = writer->json;
    write_route(writer, &group->all);
    nsp_json_begin_array(json, "routes");
    NSP_EACH (route, &group->routes) {
        nsp_json_begin_object(json, NULL);
        nsp_json_bool(json, "pooled", route->is_pool);
        write_route(writer, route);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_thread(struct writer *writer, uint32_t number)
{
    const struct nsp_thread_info *thread = nsp_trace_thread(writer->reader->trace, number);
    nsp_json_integer(writer->json, "pid", thread->pid);
    nsp_json_integer(writer->json, "tid", thread->tid);
}

static void write_times(struct writer *writer, const struct nsp_txn_times *times)
{
    nsp_json_integer(writer->json, "duration_ns", nsp_txn_ns(times, writer->reader->times));
    write_sums(writer, times);
}

static void write_instance(struct writer *writer, const struct nsp_txn_instance *instance)
{
    struct nsp_json *json = writer->json;
    const struct nsp_txn_segment *longest = &instance->longest;
    write_thread(writer, instance->txn.first_thread);
    nsp_json_integer(json, "start_ns", instance->txn.start_ns);
    nsp_json_integer(json, "end_ns", instance->txn.point_ns);
    write_times(writer, &instance->txn.total);
    nsp_write_counters(json, &writer->reader->counters, &instance->counts, 1);
    nsp_json_begin_object(json, "longest_segment");
    write_ends(writer, longest->from, longest->to, longest->is_wait);
    write_times(writer, &longest->times);
    nsp_json_end_object(json);
}

void nsp_txn_shown_write_json(const struct nsp_txn_reader *reader, struct nsp_json *json,
                              const char *key, const struct nsp_txn_shown *shown)
{
    struct writer *writer = &(struct writer){reader, json};
    nsp_json_begin_object(json, key);
    write_instance(writer, shown->instance);
    nsp_json_string(json, "replay", shown->replay);
    nsp_json_integer(json, "steps_left_out", shown->steps.left_out);
    nsp_json_begin_array(json, "steps");
    NSP_EACH (step, &shown->steps) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "name", nsp_txn_point_name(writer->reader, step->segment.to));
        nsp_json_integer(json, "time_ns", step->time_ns);
        write_thread(writer, step->thread);
        write_times(writer, &step->segment.times);
        nsp_write_counters(json, &writer->reader->counters, &step->counts, 1);
        nsp_json_string(json, "data", step->data);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_end_object(json);
}

/* `shown` may be NULL. */
static void write_kind(struct writer *writer, const struct nsp_txn_kind *kind,
                       const struct nsp_txn_shown *shown)
{
    struct nsp_json *json = writer->json;
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", kind->name);
    nsp_json_integer(json, "incomplete", nsp_txn_incomplete(kind->counts));
    nsp_json_integer(json, "warm_up", kind->counts->warm_up);
    nsp_json_integer(json, "rejected", kind->counts->rejected);
    write_group(writer, &kind->whole);
    nsp_json_begin_array(json, "groups");
    NSP_EACH (group, &kind->groups) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "value", group->value);
        nsp_json_bool(json, "pooled", group->is_pool);
        write_group(writer, group);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "slowest");
    NSP_EACH (instance, &kind->slowest) {
        nsp_json_begin_object(json, NULL);
        write_instance(writer, instance);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    if (shown && shown->instance)
        nsp_txn_shown_write_json(writer->reader, json, "shown", shown);
    nsp_json_end_object(json);
}

void nsp_txn_write_json(const struct nsp_txn_report *report)
{
    const struct nsp_txn_stats *stats = report->stats;
    struct nsp_json json;
    struct writer writer = {&stats->reader, &json};
    uint64_t incomplete = 0;
    NSP_EACH (kind, &stats->kinds)
        incomplete += nsp_txn_incomplete(kind->counts);
    nsp_view_begin_json_with(report->view, &json, report->notices);
    nsp_json_integer(&json, "incomplete", incomplete);
    nsp_json_begin_array(&json, "transactions");
    for (size_t i = 0; i < stats->kinds.count; i++)
        write_kind(&writer, &stats->kinds.items[i], report->shown ? &report->shown[i] : NULL);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}
