#include <inttypes.h>

#include "cli/explain/explain_output.h"

static const char *const kinds[NSP_CAUSE_KINDS] = {
    [NSP_CAUSE_LONGER] = "longer",           [NSP_CAUSE_MORE_OFTEN] = "more_often",
    [NSP_CAUSE_BLOCKED] = "blocked",         [NSP_CAUSE_SUSPENDED] = "suspended",
    [NSP_CAUSE_PREEMPTED] = "preempted",     [NSP_CAUSE_MIGRATED] = "migrated",
    [NSP_CAUSE_PAGE_FAULTS] = "page_faults",
};

static const char *const verdicts[] = {
    [NSP_EXPLAINED] = "explained",           [NSP_NOTHING_STANDS_OUT] = "nothing_stands_out",
    [NSP_NONE_SLOW] = "none_slow",           [NSP_TOO_FEW] = "too_few",
    [NSP_TOO_FEW_OTHERS] = "too_few_others",
};

static const char *const relations[] = {
    [NSP_EQUALS] = "==", [NSP_AT_LEAST] = ">=", [NSP_AT_MOST] = "<="};

struct writer {
    const struct nsp_view *view;
    const struct nsp_explanation *explanation;
    struct nsp_json *json;
};

static void write_function(struct writer *writer, const char *key, uint32_t function)
{
    nsp_json_string(writer->json, key,
                    function == NSP_NO_FUNCTION ? NULL
                                                : nsp_trace_name(writer->view->trace, function));
}

static void write_thread(struct writer *writer, uint32_t number)
{
    const struct nsp_thread_row *thread = &writer->view->trace->whole->threads.items[number];
    nsp_json_integer(writer->json, "pid", thread->pid);
    nsp_json_integer(writer->json, "tid", thread->tid);
}

/* The worst of a cause, or for NULL the slowest. */
static void write_instance(struct writer *writer, const char *key, const struct nsp_cause *cause)
{
    const struct nsp_worst_case *instance = cause ? &cause->worst : &writer->explanation->slowest;
    struct nsp_json *json = writer->json;
    NSP_AUTO_FREE char *command =
        nsp_explain_replay_command(writer->view, writer->explanation, cause);
    nsp_json_begin_object(json, key);
    write_thread(writer, instance->stretch.thread);
    nsp_json_integer(json, "start_ns", instance->stretch.start_ns);
    nsp_json_integer(json, "end_ns", instance->stretch.end_ns);
    nsp_json_integer(json, "duration_ns", instance->duration_ns);
    nsp_json_string(json, "command", command);
    nsp_json_end_object(json);
}

static void write_telltale(struct writer *writer, const char *key,
                           const struct nsp_telltale *telltale)
{
    struct nsp_json *json = writer->json;
    nsp_json_begin_object(json, key);
    write_function(writer, "name", telltale->function);
    nsp_json_string(json, "parameter", telltale->parameter);
    nsp_json_string(json, "relation", relations[telltale->relation]);
    nsp_json_string(json, "text", telltale->datum.text);
    nsp_json_real(json, "slow_share", telltale->slow_share);
    nsp_json_real(json, "other_share", telltale->other_share);
    nsp_json_end_object(json);
}

static void write_lock(struct writer *writer, const struct nsp_lock *lock)
{
    struct nsp_json *json = writer->json;
    NSP_AUTO_FREE char *address = nsp_format("%#" PRIx64, lock->address);
    nsp_json_begin_object(json, "lock");
    nsp_json_string(json, "address", lock->address ? address : NULL);
    if (lock->knowledge == NSP_LOCK_HOLDER) {
        nsp_json_begin_object(json, "holder");
        write_thread(writer, lock->thread);
        nsp_json_integer(json, "held_ns", lock->held_ns);
        write_function(writer, "released_in", lock->releaser);
        write_function(writer, "busy_in", lock->busy_function);
        nsp_json_end_object(json);
    } else {
        nsp_json_null(json, "holder");
    }
    nsp_json_end_object(json);
}

static void write_cause(struct writer *writer, const struct nsp_cause *cause)
{
    struct nsp_json *json = writer->json;
    /* A value is the deeper cause of code that ran longer. The other kinds say more than it does.
     */
    bool by_value = cause->kind == NSP_CAUSE_LONGER && cause->telltale;
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", cause->name);
    nsp_json_string(json, "kind", by_value ? "value" : kinds[cause->kind]);
    nsp_json_time(json, "extra_ns", true, cause->extra_ns);
    nsp_json_integer(json, "instances", cause->instances);
    if (nsp_cause_is_counted(cause->kind)) {
        nsp_json_real(json, "count", cause->measure);
        nsp_json_real(json, "typical_count", cause->usual_measure);
    } else {
        nsp_json_time(json, "time_ns", true, cause->measure);
        nsp_json_time(json, "typical_time_ns", true, cause->usual_measure);
    }
    nsp_json_bool(json, "may_be_overhead", cause->may_be_overhead);
    nsp_json_string(json, "callers", cause->callers);
    write_instance(writer, "worst", cause);
    if (cause->telltale)
        write_telltale(writer, "value", cause->telltale);
    if (cause->lock.knowledge != NSP_LOCK_NONE)
        write_lock(writer, &cause->lock);
    nsp_json_end_object(json);
}

void nsp_explain_write_members(const struct nsp_view *view, struct nsp_json *json,
                               const struct nsp_explanation *explanation)
{
    struct writer writer = {view, explanation, json};
    bool judged =
        explanation->verdict == NSP_EXPLAINED || explanation->verdict == NSP_NOTHING_STANDS_OUT;
    nsp_json_string(json, "name", explanation->subject.name);
    nsp_json_bool(json, "transaction", explanation->subject.is_transaction);
    nsp_json_string(json, "verdict", verdicts[explanation->verdict]);
    nsp_json_integer(json, "instances", explanation->instances);
    nsp_json_integer(json, "incomplete", explanation->incomplete);
    nsp_json_integer(json, "warm_up", explanation->warm_up);
    nsp_json_integer(json, "from_ns", explanation->from_ns);
    nsp_json_integer(json, "rejected", explanation->rejected);
    nsp_json_integer(json, "slow", explanation->slow);
    nsp_json_integer(json, "typical", explanation->typical);
    nsp_json_time(json, "threshold_ns", explanation->instances, explanation->threshold_ns);
    nsp_json_time(json, "slow_ns", explanation->slow, explanation->slow_ns);
    nsp_json_time(json, "typical_ns", explanation->instances, explanation->typical_ns);
    nsp_json_time(json, "unexplained_ns", judged, explanation->unexplained_ns);
    if (explanation->slow)
        write_instance(&writer, "slowest", NULL);
    else
        nsp_json_null(json, "slowest");
    nsp_json_begin_array(json, "causes");
    NSP_EACH (cause, &explanation->causes)
        write_cause(&writer, cause);
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "values");
    NSP_EACH (telltale, &explanation->telltales)
        write_telltale(&writer, NULL, telltale);
    nsp_json_end_array(json);
}

void nsp_explain_write_json(const struct nsp_view *view, const struct nsp_explanation *explanation)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_explain_write_members(view, &json, explanation);
    nsp_json_end_object(&json);
}
