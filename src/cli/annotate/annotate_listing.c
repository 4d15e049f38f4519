#include "cli/annotate/annotate_listing.h"

#include "query/flow/flow_functions.h"
#include "query/samples/sample_counts.h"

static int by_falling_sum(const void *left, const void *right)
{
    const struct nsp_annotation *a = left, *b = right;
    return a->sum != b->sum ? NSP_COMPARE(b->sum, a->sum) : NSP_COMPARE(a->row, b->row);
}

struct nsp_annotations nsp_annotations_find(const struct nsp_function_rows *rows,
                                            const struct nsp_address_counts *addresses,
                                            const bool *matches)
{
    struct nsp_annotations listings = {0};
    size_t next = 0;
    NSP_EACH (row, rows) {
        while (next < addresses->count && addresses->items[next].function < row->function)
            next++;
        if (!matches[row->function] || next == addresses->count)
            continue;
        struct nsp_annotation listing = {.row = row, .addresses = &addresses->items[next]};
        for (; next < addresses->count && addresses->items[next].function == row->function;
             next++) {
            listing.count++;
            listing.sum += addresses->items[next].count;
        }
        if (listing.count)
            NSP_PUSH(&listings, listing);
    }
    NSP_SORT(&listings, by_falling_sum);
    return listings;
}

const char *nsp_annotation_disassemble(struct nsp_trace *trace,
                                       const struct nsp_address_count *address,
                                       struct nsp_disassembly *text)
{
    *text = (struct nsp_disassembly){0};
    if (address->bytes)
        nsp_disassemble(address->bytes, address->length, address->address, text);
    if (trace->summary.of_samples) {
        uint32_t function = text->target
                                ? nsp_sampled_function_at(trace, address->host, text->target)
                                : NSP_NO_SOURCE;
        return function == NSP_NO_SOURCE ? NULL : nsp_trace_name(trace, function);
    }
    uint64_t bias = nsp_flow_shown_bias(trace->flow_functions, address->object);
    struct nsp_arrival to =
        nsp_flow_function_at(trace->flow_functions, address->object, text->target + bias);
    bool named = text->target && !(to.traits & NSP_CODE_UNNAMED) &&
                 (to.function != address->function || to.traits & NSP_CODE_ENTRY);
    return named ? nsp_trace_name(trace, to.function) : NULL;
}

/* The function's own file comes first, and what has no line last. */
static int by_file_and_line(const void *left, const void *right, void *own_file)
{
    const struct nsp_line_count *a = left, *b = right;
    if (a->file == b->file)
        return NSP_COMPARE(a->line, b->line);
    if (!a->file || !b->file)
        return a->file ? -1 : 1;
    int order = !strcmp(b->file, own_file) - !strcmp(a->file, own_file);
    return order ? order : strcmp(a->file, b->file);
}

struct nsp_line_counts nsp_annotation_lines(const struct nsp_view *view,
                                            const struct nsp_annotation *listing)
{
    struct nsp_line_counts lines = nsp_count_lines(listing->addresses, listing->count);
    qsort_r(lines.items, lines.count, sizeof *lines.items, by_file_and_line,
            view->summary->catalog->functions.items[listing->row->function].file);
    return lines;
}
