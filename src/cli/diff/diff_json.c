#include <math.h>

#include "cli/diff/diff_output.h"

static const char *const side_keys[NSP_SIDES] = {"old", "new"};

void nsp_json_signed(struct nsp_json *json, const char *key, bool known, double value)
{
    char number[32];
    snprintf(number, sizeof number, "%lld", llround(fmin(fmax(value, -0x1p62), 0x1p62)));
    nsp_json_literal(json, key, known ? number : "null");
}

/* Its key ends in the unit of the measure. */
static void write_amount(const struct nsp_diff *diff, struct nsp_json *json, const char *name,
                         bool known, double amount)
{
    char key[32];
    snprintf(key, sizeof key, "%s_%s", name,
             diff->comparison->conditions.exact ? "instructions" : "ns");
    nsp_json_signed(json, key, known, amount);
}

static void write_trace(const struct nsp_diff *diff, struct nsp_json *json, enum nsp_side side)
{
    const struct nsp_trace *trace = diff->comparison->traces[side];
    nsp_json_begin_object(json, side_keys[side]);
    nsp_json_string(json, "path", trace->path);
    nsp_json_begin_array(json, "command");
    NSP_EACH (word, &trace->whole->catalog->command)
        nsp_json_string(json, NULL, *word);
    nsp_json_end_array(json);
    nsp_json_optional(json, "calls", !trace->summary.of_samples, trace->summary.calls);
    if (trace->summary.of_samples)
        nsp_json_integer(json, "samples", trace->summary.samples);
    nsp_json_time(json, "duration_ns", true, trace->summary.duration_ns);
    write_amount(diff, json, "compared", true, diff->comparison->whole_ns[side]);
    nsp_json_time(json, "waits_ns", true, diff->comparison->waits_ns[side]);
    nsp_json_end_object(json);
}

static void write_side(const struct nsp_diff *diff, struct nsp_json *json,
                       const struct nsp_pair *pair, enum nsp_side side)
{
    const struct nsp_observation *seen = &pair->sides[side];
    if (!seen->present) {
        nsp_json_null(json, side_keys[side]);
        return;
    }
    nsp_json_begin_object(json, side_keys[side]);
    nsp_json_optional(json, "calls", !diff->view->summary->of_samples, seen->calls);
    if (diff->view->summary->of_samples) {
        nsp_json_integer(json, "samples", seen->parts[NSP_PART_TOTAL].samples);
        nsp_json_integer(json, "self_samples", seen->parts[NSP_PART_SELF].samples);
    }
    write_amount(diff, json, "total", seen->timed, seen->parts[NSP_PART_TOTAL].wall_ns);
    write_amount(diff, json, "self", seen->timed, seen->parts[NSP_PART_SELF].wall_ns);
    nsp_json_end_object(json);
}

static void write_change(const struct nsp_diff *diff, struct nsp_json *json, const char *key,
                         const struct nsp_change *change)
{
    nsp_json_begin_object(json, key);
    nsp_json_string(json, "change", nsp_diff_verdict_name(diff, change->verdict));
    write_amount(diff, json, "old", change->timed, change->ns[NSP_OLD]);
    write_amount(diff, json, "new", change->timed, change->ns[NSP_NEW]);
    write_amount(diff, json, "delta", change->timed, change->ns[NSP_NEW] - change->ns[NSP_OLD]);
    nsp_json_time(json, "noise_ns", change->noise_ns > 0, ceil(change->noise_ns));
    write_amount(diff, json, "real", change->timed, change->real_ns);
    nsp_json_end_object(json);
}

static void write_row(const struct nsp_diff *diff, struct nsp_json *json, size_t index)
{
    const struct nsp_compared *subject = &diff->rows->subjects[index];
    const struct nsp_pair *pair = &diff->rows->pairs[index];
    const struct nsp_trace_function *function = nsp_subject_function(diff->comparison, subject);
    NSP_AUTO_FREE char *name = nsp_diff_name(diff, subject, false);
    nsp_json_begin_object(json, NULL);
    nsp_json_integer(json, "id", index);
    if (diff->by_path)
        nsp_json_optional(json, "parent", subject->parent != NSP_NO_PARENT, subject->parent);
    nsp_json_string(json, "name", name);
    if (!diff->by_path) {
        NSP_AUTO_FREE char *typed_name = nsp_diff_name(diff, subject, true);
        nsp_json_string(json, "typed_name", typed_name);
    }
    nsp_json_string(json, "module", nsp_diff_module(diff, subject));
    nsp_json_string(json, "file", function && *function->file ? function->file : NULL);
    nsp_json_string(json, "change", nsp_diff_verdict_name(diff, pair->changes[diff->part].verdict));
    nsp_json_bool(json, "significant", nsp_is_real(pair->changes[diff->part].verdict));
    nsp_json_signed(json, "delta_calls", !diff->view->summary->of_samples,
                    (double)pair->sides[NSP_NEW].calls - (double)pair->sides[NSP_OLD].calls);
    write_side(diff, json, pair, NSP_OLD);
    write_side(diff, json, pair, NSP_NEW);
    write_change(diff, json, "self", &pair->changes[NSP_PART_SELF]);
    write_change(diff, json, "total", &pair->changes[NSP_PART_TOTAL]);
    nsp_json_end_object(json);
}

/* Parents come first, so a chosen path brings those above it. */
static void write_paths(const struct nsp_diff *diff, struct nsp_json *json)
{
    NSP_AUTO_FREE bool *wanted = nsp_alloc(diff->rows->count, sizeof *wanted);
    for (size_t i = diff->rows->count; i-- > 0;) {
        const struct nsp_compared *subject = &diff->rows->subjects[i];
        wanted[i] |= subject->chosen;
        if (wanted[i] && subject->parent != NSP_NO_PARENT)
            wanted[subject->parent] = true;
    }
    for (size_t i = 0; i < diff->rows->count; i++)
        if (wanted[i])
            write_row(diff, json, i);
}

static void write_names(const struct nsp_diff *diff, struct nsp_json *json, const char *key,
                        const struct nsp_pair_indices *indices)
{
    nsp_json_begin_array(json, key);
    NSP_EACH (index, indices) {
        NSP_AUTO_FREE char *name =
            nsp_diff_name(diff, &diff->comparison->functions.subjects[*index], false);
        nsp_json_string(json, NULL, name);
    }
    nsp_json_end_array(json);
}

static void write_check(const struct nsp_diff *diff, struct nsp_json *json)
{
    if (!diff->regressions) {
        nsp_json_null(json, "check");
        return;
    }
    nsp_json_begin_object(json, "check");
    nsp_json_real(json, "threshold_percent", diff->threshold_percent);
    nsp_json_bool(json, "failed", nsp_has_regressed(diff->regressions));
    write_amount(diff, json, "net", true, diff->regressions->net_ns);
    if (diff->comparison->on_cpu.timed)
        nsp_json_bool(json, "whole_undecided", diff->regressions->whole_undecided);
    write_names(diff, json, "functions", &diff->regressions->functions);
    write_names(diff, json, "undecided", &diff->regressions->undecided);
    nsp_json_end_object(json);
}

void nsp_diff_write_json(const struct nsp_diff *diff)
{
    struct nsp_json json = {.output.stream = diff->view->terminal.stream};
    bool complete = true;
    uint64_t lost_events = 0;
    nsp_json_begin_object(&json, NULL);
    for (enum nsp_side side = 0; side < NSP_SIDES; side++) {
        const struct nsp_trace *trace = diff->comparison->traces[side];
        write_trace(diff, &json, side);
        complete &= trace->whole->state == NSP_TRACE_COMPLETE && !trace->damage;
        lost_events += trace->whole->catalog->lost_events;
    }
    nsp_json_string(&json, "filter", diff->view->trace->filter_text);
    nsp_json_bool(&json, "complete", complete);
    nsp_json_integer(&json, "lost_events", lost_events);
    nsp_json_bool(&json, "comparable", diff->comparable);
    nsp_json_real(&json, "drift", diff->comparison->drift);
    if (diff->comparison->on_cpu.timed)
        write_change(diff, &json, "on_cpu", &diff->comparison->on_cpu);
    nsp_notices_to_json(diff->notices, &json);
    write_check(diff, &json);
    nsp_json_begin_array(&json, diff->by_path ? "paths" : "functions");
    if (diff->by_path)
        write_paths(diff, &json);
    for (size_t i = 0; !diff->by_path && i < diff->order.count; i++)
        write_row(diff, &json, diff->order.items[i]);
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}
