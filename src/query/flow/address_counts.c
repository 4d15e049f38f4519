#include "query/flow/address_counts.h"

#include "query/flow/call_flow.h"

struct run_counts NSP_VECTOR(uint64_t);

static inline void count_runs(struct run_counts *counts, const struct nsp_run_cache *cache,
                              const struct nsp_code_run *const *runs, size_t run_count)
{
    while (NSP_UNLIKELY(counts->count < cache->runs.count))
        NSP_PUSH(counts, 0);
    for (size_t i = 0; counts->items && i < run_count; i++)
        counts->items[runs[i]->number]++;
}

static struct nsp_line_count line_at(const struct nsp_trace *trace, uint32_t object,
                                     uint64_t address)
{
    struct nsp_line_count line = {
        .function = nsp_flow_function_at(trace->flow_functions, object, address).function};
    const struct nsp_source_row *source =
        nsp_instructions_source(trace->instructions, object, address);
    if (!source || !source->at.file || !source->at.line)
        return line;
    line.file = source->at.file;
    line.line = source->at.line;
    if (source->frame != NSP_NO_SOURCE)
        line.inlined = trace->instructions->sources.frames.items[source->frame].symbol;
    return line;
}

/* Adds to `out`, where `places` has the position of each instruction's bytes, counted from 1. */
static void spread(const struct nsp_trace *trace, const struct nsp_run_cache *cache,
                   const struct run_counts *counts, struct nsp_map *places,
                   struct nsp_address_counts *out)
{
    for (size_t number = 0; number < counts->count; number++) {
        const struct nsp_code_run *run = cache->runs.items[number];
        uint64_t bias = nsp_flow_shown_bias(trace->flow_functions, run->object);
        for (size_t i = 0, at = 0; counts->items[number] && i < run->count;
             at += run->lengths[i++]) {
            uint64_t address = run->address + at;
            uint64_t place = nsp_map_get(places, (uintptr_t)(run->bytes + at));
            if (!place || !out->items) {
                struct nsp_line_count line = line_at(trace, run->object, address);
                NSP_PUSH(out, {.address = address - bias,
                               .bytes = run->bytes + at,
                               .line = line,
                               .function = line.function,
                               .object = run->object,
                               .length = run->lengths[i]});
                nsp_map_put(places, (uintptr_t)(run->bytes + at), place = out->count);
            }
            out->items[place - 1].count += counts->items[number];
        }
    }
}

static struct nsp_error *count_shown(const struct nsp_focus *focus, struct nsp_call_flow *flow,
                                     struct run_counts *counts)
{
    const struct nsp_run_cache *cache = nsp_flow_reader_runs(flow->reader);
    struct nsp_events *events = &flow->stack.events;
    NSP_AUTO_VECTOR struct nsp_levels levels = {0};
    bool whole = nsp_scope_is_whole(&focus->sieve.scope);
    for (struct nsp_flow_stretch stretch;
         nsp_call_flow_next(flow, &stretch) && stretch.step < focus->to;) {
        if (stretch.damage)
            return nsp_stretch_error(&stretch);
        if (!whole)
            nsp_scope_apply(&focus->sieve.scope, &levels, events->items, events->count,
                            events->items);
        events->count = 0;
        if (stretch.step >= focus->from && (whole || (levels.items && NSP_LAST(&levels).shown)))
            count_runs(counts, cache, stretch.runs, stretch.run_count);
    }
    return NULL;
}

static int by_place(const void *left, const void *right)
{
    const struct nsp_address_count *a = left, *b = right;
    if (a->function != b->function)
        return NSP_COMPARE(a->function, b->function);
    if (a->address != b->address)
        return NSP_COMPARE(a->address, b->address);
    return a->length != b->length ? NSP_COMPARE(a->length, b->length)
                                  : memcmp(a->bytes, b->bytes, a->length);
}

struct nsp_error *nsp_count_addresses(struct nsp_trace *trace, struct nsp_address_counts *out)
{
    if (!trace->whole->catalog->has_instructions)
        return nsp_error_create("%s holds no instructions or samples: record them with 'nanospan "
                                "record --instructions' or '--sample'",
                                trace->path);
    const struct nsp_instructions *instructions = NULL;
    NSP_TRY(nsp_trace_instructions(trace, &instructions));
    if (trace->focus.sieve.least_steps)
        return nsp_error_create(
            "--min-time chooses calls, and cannot choose lines or instructions");
    struct nsp_address_counts all = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map places = {0};
    size_t chunks = 0;
    NSP_EACH (thread, &trace->focus.threads)
        chunks += nsp_trace_lane_source(trace, *thread, NULL).count;
    nsp_progress_begin(trace->progress, chunks);
    NSP_EACH (thread, &trace->focus.threads) {
        NSP_CLEANUP(nsp_call_flow_deinit) struct nsp_call_flow flow;
        nsp_call_flow_init(&flow, trace, *thread);
        flow.progress = trace->progress;
        NSP_AUTO_VECTOR struct run_counts counts = {0};
        nsp_trace_note_damage(trace, count_shown(&trace->focus, &flow, &counts));
        spread(trace, nsp_flow_reader_runs(flow.reader), &counts, &places, &all);
    }
    NSP_SORT(&all, by_place);
    size_t kept = 0;
    NSP_EACH (address, &all) {
        if (kept && !by_place(&all.items[kept - 1], address))
            all.items[kept - 1].count += address->count;
        else
            all.items[kept++] = *address;
    }
    all.count = kept;
    if (trace->basis == NSP_BASIS_STORED) {
        trace->summary.instructions = 0;
        NSP_EACH (address, &all)
            trace->summary.instructions += address->count;
    }
    *out = all;
    return NULL;
}

static int by_line(const void *left, const void *right)
{
    const struct nsp_line_count *a = left, *b = right;
    if (a->function != b->function)
        return NSP_COMPARE(a->function, b->function);
    return a->file != b->file ? strcmp(a->file ? a->file : "", b->file ? b->file : "")
                              : NSP_COMPARE(a->line, b->line);
}

static int by_falling_count(const void *left, const void *right)
{
    const struct nsp_line_count *a = left, *b = right;
    return a->count != b->count ? NSP_COMPARE(b->count, a->count) : by_line(a, b);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct nsp_line_count *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(b->ns, a->ns) : by_falling_count(a, b);
}

void nsp_sum_lines(struct nsp_line_counts *lines, bool by_time)
{
    NSP_SORT(lines, by_line);
    size_t kept = 0;
    NSP_EACH (line, lines) {
        if (!kept || by_line(&lines->items[kept - 1], line)) {
            lines->items[kept++] = *line;
            continue;
        }
        struct nsp_line_count *sum = &lines->items[kept - 1];
        sum->count += line->count;
        sum->ns += line->ns;
        sum->inlined = sum->inlined ? sum->inlined : line->inlined;
    }
    lines->count = kept;
    NSP_SORT(lines, by_time ? by_falling_time : by_falling_count);
}

struct nsp_line_counts nsp_count_lines(const struct nsp_address_count *addresses, size_t count)
{
    struct nsp_line_counts lines = {0};
    for (size_t i = 0; i < count; i++) {
        NSP_PUSH(&lines, addresses[i].line);
        NSP_LAST(&lines).count = addresses[i].count;
    }
    nsp_sum_lines(&lines, false);
    return lines;
}
