#include "query/trace.h"

#include <math.h>

#include "analysis/joined/joined.h"
#include "query/flow/call_flow.h"
#include "query/narrowing.h"
#include "query/parallel/activity.h"
#include "query/samples/samples.h"
#include "text/names.h"
#include "text/text.h"

const char *nsp_error_message(const struct nsp_error *err)
{
    return err->message;
}

struct nsp_error *nsp_trace_open_narrowed(const char *path, struct nsp_filter *filter,
                                          unsigned needs, struct nsp_progress *progress,
                                          struct nsp_trace **out)
{
    NSP_CLEANUP(nsp_trace_close_slot) struct nsp_trace *trace = nsp_alloc(1, sizeof *trace);
    *trace = (struct nsp_trace){.path = nsp_strdup(path),
                                .needs = needs & ~(unsigned)NSP_SAMPLE_FLAGS,
                                .sample_flags = needs & NSP_SAMPLE_FLAGS,
                                .progress = progress};
    NSP_TRY(nsp_summary_open(path, progress, &trace->whole));
    NSP_TRY(nsp_trace_narrow(trace, filter));
    *out = trace;
    trace = NULL;
    return NULL;
}

struct nsp_error *nsp_trace_open(const char *path, struct nsp_trace **out)
{
    return nsp_trace_open_narrowed(
        path, NULL, NSP_NEED_TIMELINE | NSP_SAMPLES_BESIDE | NSP_SAMPLES_TIMED, NULL, out);
}

void nsp_trace_close(struct nsp_trace *trace)
{
    if (!trace)
        return;
    nsp_notices_deinit(&trace->notices);
    nsp_map_free_values(&trace->names);
    nsp_map_free_values(&trace->function_infos);
    nsp_map_free_values(&trace->thread_infos);
    nsp_map_deinit(&trace->source_tails);
    nsp_trie_deinit(&trace->tree);
    nsp_function_table_deinit(&trace->functions);
    nsp_flow_functions_destroy(trace->flow_functions);
    nsp_activity_destroy(trace->activity);
    free(trace->gap_reason);
    nsp_instructions_destroy(trace->instructions);
    nsp_trace_samples_destroy(trace->samples);
    nsp_focus_deinit(&trace->focus);
    NSP_RELEASE(&trace->summary.threads);
    nsp_summary_destroy(trace->whole);
    free(trace->damage);
    free(trace->filter_text);
    free(trace->path);
    free(trace);
}

struct nsp_error *nsp_trace_check_timeline(const struct nsp_trace *trace)
{
    return trace->whole->catalog->omitted.timeline
               ? nsp_error_create("%s was recorded with --profile, and has no timeline",
                                  trace->path)
               : NULL;
}

const char *nsp_trace_name(struct nsp_trace *trace, uint32_t function)
{
    if (function == NSP_FOLDED)
        return "(rare calls)";
    char *name = nsp_map_get_pointer(&trace->names, function);
    if (!name) {
        name = nsp_name_plain(trace->whole->catalog->functions.items[function].symbol);
        nsp_map_put(&trace->names, function, (uintptr_t)name);
    }
    return name;
}

/* The end of `path` that has one more component than `tail`; NULL if that is all of it. */
static const char *longer_tail(const char *path, const char *tail)
{
    if (tail == path)
        return NULL;
    for (tail--; tail > path && tail[-1] != '/';)
        tail--;
    return tail;
}

#define SHARED_TAIL UINT64_MAX

static void index_source_tails(struct nsp_trace *trace)
{
    NSP_EACH (function, &trace->whole->catalog->functions) {
        const char *file = function->file;
        uint64_t own = nsp_map_key_of(file) >> 1 | 1;
        for (const char *tail = basename(file); tail; tail = longer_tail(file, tail)) {
            uint64_t key = nsp_map_key_of(tail), found = nsp_map_get(&trace->source_tails, key);
            if (found == own)
                break;
            nsp_map_put(&trace->source_tails, key, found ? SHARED_TAIL : own);
        }
    }
}

const char *nsp_trace_source_name(struct nsp_trace *trace, uint32_t function)
{
    if (!trace->source_tails.count)
        index_source_tails(trace);
    const char *file = trace->whole->catalog->functions.items[function].file,
               *tail = basename(file);
    while (tail != file && nsp_map_get(&trace->source_tails, nsp_map_key_of(tail)) == SHARED_TAIL)
        tail = longer_tail(file, tail);
    return tail;
}

const char *nsp_trace_module_name(const struct nsp_trace *trace, uint32_t module)
{
    return basename(trace->whole->catalog->modules.items[module].path);
}

char *nsp_trace_command_line(const struct nsp_trace *trace)
{
    const struct nsp_strings *words = &trace->whole->catalog->command;
    NSP_AUTO_VECTOR struct nsp_bytes line = {0};
    for (size_t i = 0; i < words->count; i++) {
        NSP_AUTO_FREE char *quoted = nsp_shell_quote(words->items[i]);
        nsp_put_bytes(&line, " ", i ? 1 : 0);
        nsp_put_bytes(&line, quoted, strlen(quoted));
    }
    nsp_put_string(&line, "");
    return nsp_strdup((const char *)line.items);
}

uint64_t nsp_trace_step_at(const struct nsp_trace *trace, double ns)
{
    double step = ceil((ns - 0.5) / trace->whole->step_ns);
    return step < 0x1p63 ? (uint64_t)fmax(step, 0) : UINT64_MAX;
}

static struct nsp_error *read_chunk(void *file, uint64_t offset, struct nsp_chunk *chunk)
{
    return nsp_trace_file_read(file, offset, NSP_CHUNK_TIMELINE, chunk);
}

struct nsp_lane_source nsp_trace_lane_source(const struct nsp_trace *trace, size_t number,
                                             struct nsp_trace_file *file)
{
    if (trace->flow_functions)
        return nsp_call_flow_source(trace, number);
    struct nsp_lane_source source = {.read = read_chunk, .context = file};
    source.chunks = nsp_summary_chunks(trace->whole, number, &source.count);
    const struct nsp_joined *joined = nsp_summary_joined(trace->whole);
    if (joined)
        source.translation =
            &joined->parts.items[trace->whole->catalog->threads.items[number].part].translation;
    return source;
}

void nsp_trace_note_damage(struct nsp_trace *trace, struct nsp_error *err)
{
    if (err && !trace->damage)
        trace->damage = nsp_format("The timeline is corrupt (%s); later calls of that thread are "
                                   "missing.",
                                   err->message);
    nsp_error_destroy(err);
}

uint64_t nsp_trace_end_ns(const struct nsp_trace *trace)
{
    return nsp_ns_of_steps(1, trace->whole->start_ns + trace->whole->duration_ns);
}

const struct nsp_thread_info *nsp_trace_thread(struct nsp_trace *trace, size_t number)
{
    struct nsp_thread_info *info = nsp_map_get_pointer(&trace->thread_infos, number);
    if (info || number >= trace->whole->threads.count)
        return info;
    const struct nsp_thread_row *row = &trace->whole->threads.items[number];
    info = nsp_alloc(1, sizeof *info);
    *info = (struct nsp_thread_info){row->pid,
                                     row->tid,
                                     row->name,
                                     nsp_ns_of_steps(1, row->start_ns),
                                     nsp_ns_of_steps(1, row->end_ns),
                                     row->has_rank ? (int64_t)row->rank : -1};
    nsp_map_put(&trace->thread_infos, number, (uintptr_t)info);
    return info;
}

const struct nsp_function_info *nsp_trace_function(struct nsp_trace *trace, size_t number)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_function_info *info = nsp_map_get_pointer(&trace->function_infos, number);
    if (info || number >= catalog->functions.count)
        return info;
    const struct nsp_trace_function *function = &catalog->functions.items[number];
    info = nsp_alloc(1, sizeof *info);
    *info = (struct nsp_function_info){.name = nsp_trace_name(trace, (uint32_t)number),
                                       .symbol = function->symbol,
                                       .module = catalog->modules.items[function->module].path,
                                       .file = function->file,
                                       .line = function->line,
                                       .timed = !function->counted,
                                       .probe = nsp_is_probe(function)};
    nsp_map_put(&trace->function_infos, number, (uintptr_t)info);
    return info;
}

const struct nsp_notice *nsp_trace_notice(struct nsp_trace *trace, size_t number)
{
    if (!trace->notices.count)
        trace->notices = nsp_notices_of(trace, (struct nsp_notice_style){.whole = true});
    return number < trace->notices.count ? &trace->notices.items[number] : NULL;
}
