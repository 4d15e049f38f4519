#include "cli/report/report_groups.h"

#include <inttypes.h>

#include "text/units.h"

static const char *label_of(const struct nsp_group *group)
{
    return *group->path ? group->path : "(no source file known)";
}

static void write_group(const struct nsp_view *view, struct nsp_json *json,
                        const struct nsp_group *group)
{
    const struct nsp_figures *figures = &group->figures;
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "name", basename(label_of(group)));
    nsp_json_string(json, "path", *group->path ? group->path : NULL);
    nsp_json_integer(json, "functions", group->functions);
    nsp_json_optional(json, "calls", !figures->of_samples, figures->calls);
    nsp_amounts_write_json(view, json, figures);
    nsp_json_bool(json, "total_is_partial", group->partial);
    nsp_json_time(json, "self_off_cpu_ns", figures->has_off_cpu, figures->self_off_cpu_ns);
    nsp_json_end_object(json);
}

void nsp_report_groups(struct nsp_ranking_table *ranking, enum nsp_grouping grouping,
                       const struct nsp_function_rows *functions, struct nsp_json *json)
{
    const struct nsp_view *view = ranking->view;
    NSP_AUTO_VECTOR struct nsp_groups groups =
        nsp_group_functions(grouping, functions, &view->trace->tree, view->summary, view->times);
    NSP_AUTO_FREE struct nsp_text *notes = nsp_alloc(groups.count, sizeof *notes);
    for (size_t i = 0; i < groups.count; i++) {
        struct nsp_group *group = &groups.items[i];
        notes[i] = nsp_format_count(group->functions);
        group->figures.off_cpu_ns = group->figures.self_off_cpu_ns; /* To sort by. */
        NSP_PUSH(&ranking->ranks, {.row = {.function = NSP_FOLDED,
                                           .figures = &group->figures,
                                           .label = label_of(group),
                                           .note = notes[i].text,
                                           .partial = group->partial},
                                   .source = group});
    }
    ranking->noun = grouping == NSP_GROUP_BY_FILE ? "file" : "module";
    ranking->note_title = "functions";
    ranking->names_are_paths = true;
    ranking->without = 1U << NSP_FIELD_OFF_CPU;
    nsp_ranking_sort(ranking);
    if (!json) {
        nsp_ranking_print(ranking);
        return;
    }
    nsp_json_begin_array(json, grouping == NSP_GROUP_BY_FILE ? "files" : "modules");
    NSP_EACH (rank, &ranking->ranks)
        write_group(view, json, rank->source);
    nsp_json_end_array(json);
}

struct thread_line {
    const struct nsp_thread_row *row;
    struct nsp_figures figures;
    struct nsp_text ids;
};

void nsp_report_threads(struct nsp_ranking_table *ranking, struct nsp_json *json)
{
    const struct nsp_view *view = ranking->view;
    const struct nsp_summary *summary = view->summary;
    bool one_process = true, knows_off_cpu = true;
    NSP_EACH (row, &summary->threads)
        one_process &= row->pid == summary->threads.items->pid;
    NSP_AUTO_FREE struct thread_line *lines = nsp_alloc(summary->threads.count, sizeof *lines);
    for (size_t i = 0; i < summary->threads.count; i++) {
        const struct nsp_thread_row *row = &summary->threads.items[i];
        struct thread_line *line = &lines[i];
        *line = (struct thread_line){
            .row = row, .figures = nsp_trace_thread_figures(view->trace, i, view->times)};
        knows_off_cpu &= line->figures.has_off_cpu;
        int used = one_process ? 0 : sprintf(line->ids.text, "%" PRIu32 "/", row->pid);
        sprintf(line->ids.text + used, "%" PRIu32, row->tid);
        NSP_PUSH(&ranking->ranks, {.row = {.function = NSP_FOLDED,
                                           .figures = &line->figures,
                                           .label = row->name,
                                           .note = line->ids.text},
                                   .source = line});
    }
    ranking->noun = "thread";
    ranking->note_title = one_process ? "tid" : "pid/tid";
    ranking->without =
        1U << NSP_FIELD_SELF | 1U << NSP_FIELD_SELF_ERROR | 1U << NSP_FIELD_SELF_OFF_CPU;
    nsp_ranking_sort(ranking);
    if (!json) {
        nsp_ranking_print(ranking);
        if (summary->knows_off_cpu && !knows_off_cpu)
            nsp_terminal_say(&view->terminal, NSP_STYLE_PLAIN,
                             "Each thread's time off the CPU is known only from a whole timeline.");
        return;
    }
    nsp_json_begin_array(json, "threads");
    NSP_EACH (rank, &ranking->ranks) {
        const struct thread_line *line = rank->source;
        nsp_json_begin_object(json, NULL);
        nsp_thread_write_json(json, line->row, &line->figures);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}
