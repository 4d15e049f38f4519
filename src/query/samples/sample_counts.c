#include "query/samples/sample_counts.h"

#include "query/samples/samples.h"
#include "x86/decode.h"

static struct nsp_line_count line_of(const struct nsp_sampled_level *level, struct nsp_cost cost)
{
    bool known = level->file && level->line;
    return (struct nsp_line_count){.file = known ? level->file : NULL,
                                   .line = known ? level->line : 0,
                                   .function = level->function,
                                   .count = nsp_cost_samples(cost),
                                   .ns = cost.steps};
}

struct nsp_line_counts nsp_count_sampled_lines(const struct nsp_trace *trace)
{
    const struct nsp_trace_samples *samples = trace->samples;
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_line_counts lines = {0};
    for (size_t i = 0; i < samples->set.frames.frames.count; i++) {
        const struct nsp_sampled_frame *frame = &samples->set.frames.frames.items[i];
        const struct nsp_sampled_level *level = nsp_frame_levels(&samples->set, frame);
        if (!nsp_cost_samples(samples->frames[i]))
            continue;
        NSP_PUSH(&lines, line_of(level, samples->frames[i]));
        if (nsp_level_is_inlined(frame, 0))
            NSP_LAST(&lines).inlined = catalog->functions.items[level->function].symbol;
    }
    nsp_sum_lines(&lines, !samples->summary->by_samples);
    return lines;
}

/* A frame that has a chosen function among its levels, or that shares its code with one. */
struct spot {
    uint64_t address;
    uint32_t code, frame;
};

static int by_code_and_address(const void *left, const void *right)
{
    const struct spot *a = left, *b = right;
    if (a->code != b->code)
        return NSP_COMPARE(a->code, b->code);
    return a->address != b->address ? NSP_COMPARE(a->address, b->address)
                                    : NSP_COMPARE(a->frame, b->frame);
}

struct lister {
    const struct nsp_trace *trace;
    const struct nsp_sample_set *set;
    const bool *chosen;
    struct nsp_address_counts *out;
};

static bool has_chosen(const struct lister *lister, const struct nsp_sampled_frame *frame)
{
    for (uint32_t i = 0; i < frame->level_count; i++)
        if (lister->chosen[nsp_frame_levels(lister->set, frame)[i].function])
            return true;
    return false;
}

/* Once for each chosen function that `spot` lies in. */
static void add_address(const struct lister *lister, const struct spot *spot,
                        struct nsp_address_count address, struct nsp_cost cost)
{
    const struct nsp_sampled_frame *frame = &lister->set->frames.frames.items[spot->frame];
    const struct nsp_sampled_level *levels = nsp_frame_levels(lister->set, frame);
    const struct nsp_trace_function *functions = lister->trace->whole->catalog->functions.items;
    address.count = nsp_cost_samples(cost);
    address.object = spot->code;
    address.host = levels[frame->level_count - 1].function;
    address.kind = frame->kind;
    for (uint32_t i = 0; i < frame->level_count; i++) {
        bool repeats = false;
        for (uint32_t inner = 0; inner < i && lister->chosen[levels[i].function]; inner++)
            repeats |= levels[inner].function == levels[i].function;
        if (!lister->chosen[levels[i].function] || repeats)
            continue;
        address.line = line_of(levels, cost);
        address.line.inlined = i ? functions[levels->function].symbol : NULL;
        address.function = address.line.function = levels[i].function;
        NSP_PUSH(lister->out, address);
    }
}

/* `spots` are all those of one code. */
static void list_code(const struct lister *lister, const struct spot *spots, const struct spot *end)
{
    const struct nsp_cost *costs = lister->trace->samples->frames;
    const struct nsp_sampled_code *code =
        spots->code ? &lister->set->frames.codes.items[spots->code - 1] : NULL;
    uint64_t at = code ? code->start : 0, stop = code && code->bytes ? at + code->size : at;
    bool is_generated = lister->set->frames.frames.items[spots->frame].kind == NSP_FRAME_GENERATED;
    const struct spot *next = spots, *current = spots;
    while (at < stop || next < end) {
        if (next < end && (at == stop || next->address < at)) {
            if (nsp_cost_samples(costs[next->frame]))
                add_address(lister, next, (struct nsp_address_count){.address = next->address},
                            costs[next->frame]);
            next++;
            continue;
        }
        const uint8_t *bytes = code->bytes + (at - code->start);
        struct nsp_insn insn;
        uint8_t length = nsp_insn_decode(bytes, stop - at, &insn) ? insn.length : 1;
        /* A sample shows where an instruction starts, should data have led the decoding astray. */
        for (const struct spot *inner = next; inner < end && inner->address < at + length; inner++)
            if (is_generated && inner->address > at && nsp_cost_samples(costs[inner->frame]))
                length = (uint8_t)(inner->address - at);
        struct nsp_cost cost = {0};
        const struct spot *own = current;
        for (; next < end && next->address < at + length; current = next++) {
            cost = nsp_cost_plus(cost, costs[next->frame]);
            if (next->address == at && (own->address != at || nsp_cost_samples(costs[next->frame])))
                own = next;
        }
        add_address(lister, own,
                    (struct nsp_address_count){.address = at, .bytes = bytes, .length = length},
                    cost);
        at += length;
    }
}

static int by_place(const void *left, const void *right)
{
    const struct nsp_address_count *a = left, *b = right;
    uint64_t keys[][2] = {{a->function, b->function}, {a->object, b->object},
                          {a->kind, b->kind},         {a->host, b->host},
                          {a->address, b->address},   {a->line.line, b->line.line}};
    for (size_t i = 0; i < NSP_LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1])
            return NSP_COMPARE(keys[i][0], keys[i][1]);
    return strcmp(a->line.file ? a->line.file : "", b->line.file ? b->line.file : "");
}

/* Joins those that are alike, and drops each function's pieces of code that have no sample. */
static void tidy(struct nsp_address_counts *addresses)
{
    NSP_SORT(addresses, by_place);
    size_t kept = 0, first = 0;
    uint64_t sum = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        struct nsp_address_count address = addresses->items[i];
        struct nsp_address_count *last = kept > first ? &addresses->items[kept - 1] : NULL;
        if (last && !by_place(last, &address)) {
            last->line.count = last->count += address.count;
            last->line.ns += address.line.ns;
        } else {
            if (last && (last->function != address.function || last->object != address.object)) {
                first = kept = sum ? kept : first;
                sum = 0;
            }
            addresses->items[kept++] = address;
        }
        sum += address.count;
    }
    addresses->count = sum ? kept : first;
}

struct nsp_address_counts nsp_count_sampled_addresses(const struct nsp_trace *trace,
                                                      const bool *chosen)
{
    struct nsp_address_counts addresses = {0};
    struct lister lister = {trace, &trace->samples->set, chosen, &addresses};
    const struct nsp_sampled_frames *frames = &lister.set->frames;
    NSP_AUTO_FREE bool *wanted = nsp_alloc(frames->codes.count + 1, sizeof *wanted);
    NSP_EACH (frame, &frames->frames)
        wanted[frame->code] |= has_chosen(&lister, frame);
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct spot) spots = {0};
    for (uint32_t i = 0; i < frames->frames.count; i++)
        if (wanted[frames->frames.items[i].code])
            NSP_PUSH(&spots, {frames->frames.items[i].address, frames->frames.items[i].code, i});
    NSP_SORT(&spots, by_code_and_address);
    for (size_t first = 0, end = 0; first < spots.count; first = end) {
        while (end < spots.count && spots.items[end].code == spots.items[first].code)
            end++;
        list_code(&lister, spots.items + first, spots.items + end);
    }
    tidy(&addresses);
    return addresses;
}

uint32_t nsp_sampled_function_at(const struct nsp_trace *trace, uint32_t from, uint64_t address)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_map *entries = &trace->samples->entries;
    for (uint32_t i = 0; !trace->samples->has_entries && i < catalog->functions.count; i++)
        if (catalog->functions.items[i].address)
            nsp_map_put(entries,
                        catalog->functions.items[i].address ^
                            (uint64_t)catalog->functions.items[i].module << 48,
                        i + 1);
    trace->samples->has_entries = true;
    uint64_t key = address ^ (uint64_t)catalog->functions.items[from].module << 48;
    return (uint32_t)nsp_map_get(entries, key) - 1;
}
