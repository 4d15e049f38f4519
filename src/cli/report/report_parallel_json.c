#include <math.h>

#include "cli/report/report_parallel.h"
#include "query/parallel/alignment.h"

static void write_clocks(const struct nsp_joined *joined, struct nsp_json *json)
{
    nsp_json_begin_array(json, "clocks");
    for (size_t i = 0; joined && i < joined->clocks.count; i++) {
        const struct nsp_joined_clock *clock = &joined->clocks.items[i];
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "host", *clock->host ? clock->host : NULL);
        nsp_json_begin_array(json, "ranks");
        NSP_EACH (part, &joined->parts)
            if (part->is_open && part->clock == i && part->rank >= 0)
                nsp_json_integer(json, NULL, (uint64_t)part->rank);
        nsp_json_end_array(json);
        nsp_json_bool(json, "aligned", clock->is_aligned);
        NSP_AUTO_FREE char *shift = nsp_format("%lld", llround(nsp_clock_shift_ns(joined, i)));
        nsp_json_literal(json, "shift_ns", shift);
        nsp_json_real(json, "drift_ppm", clock->fix.drift * 1e6);
        nsp_json_time(json, "error_ns", isfinite(clock->error_ns), ceil(clock->error_ns));
        nsp_json_integer(json, "jumps", clock->fix.jumps.count);
        nsp_json_time(json, "jumped_ns", true,
                      clock->fix.jumps.count ? NSP_LAST(&clock->fix.jumps).total_ns : 0);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

void nsp_write_messages(struct nsp_trace *trace, struct nsp_json *json)
{
    struct nsp_message_counts counts =
        trace->activity ? trace->activity->messages : (struct nsp_message_counts){0};
    nsp_json_integer(json, "messages", counts.matched);
    nsp_json_integer(json, "message_bytes", counts.bytes);
    nsp_json_integer(json, "unmatched_sends", counts.lone_sends);
    nsp_json_integer(json, "unmatched_receives", counts.lone_receives);
    write_clocks(nsp_summary_joined(trace->whole), json);
}

static void write_thread(struct nsp_json *json, const struct nsp_thread_row *thread)
{
    nsp_json_optional(json, "rank", thread->has_rank, thread->rank);
    nsp_json_integer(json, "pid", thread->pid);
    nsp_json_integer(json, "tid", thread->tid);
    nsp_json_string(json, "name", thread->name);
}

static void write_workers(struct nsp_json *json, const struct nsp_balance *balance, bool of_ranks)
{
    static const char *const keys[NSP_DOINGS] = {"computation_ns", "communication_ns",
                                                 "waiting_ns"};
    nsp_json_begin_array(json, of_ranks ? "ranks" : "threads");
    NSP_EACH (worker, of_ranks ? &balance->ranks : &balance->threads) {
        nsp_json_begin_object(json, NULL);
        if (of_ranks) {
            nsp_json_integer(json, "rank", worker->thread->rank);
            nsp_json_integer(json, "threads", worker->threads);
        } else {
            write_thread(json, worker->thread);
        }
        for (size_t doing = 0; doing < NSP_DOINGS; doing++)
            nsp_json_time(json, keys[doing], true, worker->ns[doing]);
        nsp_json_time(json, "idle_ns", true, worker->idle_ns);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static void write_late_thread(struct nsp_json *json, const struct nsp_balance *balance,
                              const struct nsp_late_thread *late)
{
    nsp_json_begin_object(json, NULL);
    write_thread(json, late->thread);
    nsp_json_time(json, "caused_ns", true, late->caused_ns);
    nsp_json_time(json, "directly_ns", true, late->directly_ns);
    nsp_json_begin_array(json, "paths");
    NSP_EACH (path, &late->paths) {
        NSP_AUTO_VECTOR struct nsp_path_names names = nsp_balance_path(balance, path->path);
        nsp_json_begin_object(json, NULL);
        nsp_json_begin_array(json, "path");
        NSP_EACH (name, &names)
            nsp_json_string(json, NULL, *name);
        nsp_json_end_array(json);
        nsp_json_time(json, "caused_ns", true, path->caused_ns);
        nsp_json_time(json, "directly_ns", true, path->directly_ns);
        nsp_json_integer(json, "waits", path->waits);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_end_object(json);
}

void nsp_write_balance(const struct nsp_view *view, const struct nsp_balance *balance)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_time(&json, "parallel_start_ns", true, balance->start_ns);
    nsp_json_time(&json, "elapsed_ns", true, balance->elapsed_ns);
    nsp_json_real(&json, "parallel_efficiency", balance->parallel_efficiency);
    nsp_json_real(&json, "load_balance", balance->load_balance);
    nsp_json_real(&json, "communication_efficiency", balance->communication_efficiency);
    write_workers(&json, balance, true);
    write_workers(&json, balance, false);
    nsp_write_messages(view->trace, &json);
    nsp_json_begin_array(&json, "matrix");
    NSP_EACH (pair, &balance->traffic) {
        nsp_json_begin_object(&json, NULL);
        nsp_json_integer(&json, "from", pair->from);
        nsp_json_integer(&json, "to", pair->to);
        nsp_json_integer(&json, "messages", pair->messages);
        nsp_json_integer(&json, "bytes", pair->bytes);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_begin_array(&json, "late_senders");
    NSP_EACH (late, &balance->late)
        write_late_thread(&json, balance, late);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}
