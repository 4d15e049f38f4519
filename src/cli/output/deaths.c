#include "cli/output/deaths.h"

#include "text/text.h"
#include "text/units.h"

enum {
    MOST_CALLS = 40
};

struct death {
    const struct nsp_thread_row *thread;
    const struct nsp_trace_death *stack;
};

struct deaths NSP_VECTOR(struct death);

static struct deaths find_deaths(const struct nsp_view *view)
{
    nsp_trace_find_death_stacks(view->trace);
    const struct nsp_catalog *catalog = view->summary->catalog;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_track = {0};
    NSP_EACH (stack, &catalog->deaths)
        nsp_map_put(&by_track, stack->track, (uintptr_t)stack);
    struct deaths deaths = {0};
    NSP_EACH (thread, &view->summary->threads) {
        const struct nsp_trace_death *stack =
            nsp_map_get_pointer(&by_track, catalog->threads.items[thread->number].track);
        if (stack && stack->functions.count)
            NSP_PUSH(&deaths, {thread, stack});
    }
    return deaths;
}

static double last_ns(const struct nsp_view *view, struct death death)
{
    return (double)death.stack->last_step * view->summary->step_ns;
}

static void print_death(const struct nsp_view *view, struct death death)
{
    const struct nsp_terminal *terminal = &view->terminal;
    nsp_terminal_say(terminal, NSP_STYLE_BOLD,
                     "Thread %u (%s) of process %u had its last event at %.6f s, and died in:",
                     death.thread->tid, death.thread->name, death.thread->pid,
                     last_ns(view, death) / 1e9);
    size_t listed = death.stack->functions.count;
    size_t shown = view->all ? listed : NSP_MIN(listed, MOST_CALLS);
    for (size_t i = 0; i < shown; i++) {
        const struct nsp_function_info *function =
            nsp_trace_function(view->trace, death.stack->functions.items[i]);
        NSP_AUTO_FREE char *place =
            function->line ? nsp_format("%s:%u", basename(function->file), function->line)
                           : nsp_strdup(basename(function->module));
        nsp_terminal_line(terminal, NSP_STYLE_PLAIN, "  #%-3zu %s  (%s)%s", i, function->name,
                          place,
                          function->timed ? "" : "  [an untimed leaf: it may have returned]");
    }
    if (death.stack->depth > shown)
        nsp_terminal_line(terminal, NSP_STYLE_DIM, "  and %s more",
                          nsp_format_count(death.stack->depth - shown).text);
}

bool nsp_deaths_print(const struct nsp_view *view, bool after_text)
{
    NSP_AUTO_VECTOR struct deaths deaths = find_deaths(view);
    NSP_EACH (death, &deaths) {
        if (after_text || death > deaths.items)
            nsp_terminal_blank_line(&view->terminal);
        print_death(view, *death);
    }
    return deaths.count;
}

void nsp_deaths_write_json(const struct nsp_view *view, struct nsp_json *json)
{
    NSP_AUTO_VECTOR struct deaths deaths = find_deaths(view);
    nsp_json_begin_array(json, "deaths");
    NSP_EACH (death, &deaths) {
        nsp_json_begin_object(json, NULL);
        nsp_json_integer(json, "pid", death->thread->pid);
        nsp_json_integer(json, "tid", death->thread->tid);
        nsp_json_time(json, "last_event_ns", true, last_ns(view, *death));
        nsp_json_integer(json, "depth", death->stack->depth);
        nsp_json_begin_array(json, "stack");
        NSP_EACH (number, &death->stack->functions) {
            const struct nsp_function_info *function = nsp_trace_function(view->trace, *number);
            nsp_json_begin_object(json, NULL);
            nsp_json_string(json, "name", function->name);
            nsp_json_string(json, "file", *function->file ? function->file : NULL);
            nsp_json_optional(json, "line", function->line, function->line);
            nsp_json_bool(json, "may_have_returned", !function->timed);
            nsp_json_end_object(json);
        }
        nsp_json_end_array(json);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}
