#include "cli/dump/dump_calls.h"

#include <inttypes.h>

#include "query/flow/call_segments.h"
#include "text/names.h"
#include "text/text.h"

enum {
    MOST_LEVELS = 200 /* Of indentation, before it starts afresh. */
};

/* How an instruction is named at the start of a segment, and at its end. */
struct label {
    bool has_line;
    char *whole, *line, *address;
};

/* What is open in a call's JSON object. */
enum member {
    NO_MEMBER,
    IN_PREFIX,
    IN_SEGMENT,
};

struct printer {
    struct nsp_trace *trace;
    struct nsp_dump_style style;
    struct nsp_map labels; /* By an instruction's bytes. */
    uint64_t trees;
    size_t depth; /* Open calls in text, and open brackets in JSON. */
    struct NSP_VECTOR(uint8_t) members;
    bool has_items; /* The innermost bracket has. */
    struct nsp_output output;
};

static void put(struct printer *printer, const char *text)
{
    nsp_output_text(&printer->output, text);
}

static void indent(struct printer *printer, size_t levels)
{
    char *at = nsp_output_reserve(&printer->output, (size_t)2 * MOST_LEVELS);
    memset(at, ' ', 2 * levels);
    nsp_output_commit(&printer->output, at + 2 * levels);
}

/* Consumes `text`. */
static char *harmless(const struct printer *printer, char *text)
{
    NSP_AUTO_FREE char *given = text;
    return nsp_text_harmless(given, printer->style.unicode);
}

static const struct label *label_of(struct printer *printer, struct nsp_segment_end end)
{
    size_t size = 0;
    const uint8_t *bytes =
        nsp_traced_code_bytes(&printer->trace->instructions->code, end.object, end.address, &size);
    struct label *label = nsp_map_get_pointer(&printer->labels, (uintptr_t)bytes);
    if (label)
        return label;
    NSP_AUTO_FREE struct nsp_instruction_info *info = nsp_describe_instruction(
        printer->trace, end.object,
        &(struct nsp_item){.address = end.address, .bytes = bytes, .length = 1});
    const struct nsp_frame_info *frame = info->frame_count ? info->frames : NULL;
    const struct nsp_frame_info *outermost = frame ? frame + info->frame_count - 1 : NULL;
    label = nsp_alloc(1, sizeof *label);
    label->has_line = frame && frame->file && frame->line;
    label->whole = harmless(printer, nsp_dump_header(info));
    label->line =
        label->has_line ? nsp_format("%" PRIu32 ":%" PRIu32, frame->line, frame->column) : NULL;
    label->address = outermost && outermost->function
                         ? nsp_format("<+%" PRIu64 ">", outermost->offset)
                         : nsp_format("0x%016" PRIx64, end.address);
    nsp_map_put(&printer->labels, (uintptr_t)bytes, (uintptr_t)label);
    return label;
}

static void open_text(void *context)
{
    struct printer *printer = context;
    if (printer->depth++)
        return;
    put(printer, "\n[call tree #");
    nsp_output_integer(&printer->output, printer->trees++);
    put(printer, "]\n");
}

static void start_line(struct printer *printer)
{
    size_t levels = (printer->depth - 1) % MOST_LEVELS;
    if (printer->depth > MOST_LEVELS) {
        put(printer, "[");
        nsp_output_integer(&printer->output, printer->depth - 1 - levels);
        put(printer, "] ");
    }
    indent(printer, levels);
}

static void print_untraced(void *context, uint32_t number, const struct nsp_source_frame *inlined)
{
    struct printer *printer = context;
    const struct nsp_trace_function *function =
        &printer->trace->whole->catalog->functions.items[number];
    NSP_AUTO_FREE char *name = nsp_name_typed(inlined ? inlined->symbol : function->symbol);
    NSP_AUTO_FREE char *line = harmless(
        printer, nsp_format("%s`%s%s", nsp_trace_module_name(printer->trace, function->module),
                            inlined ? "[inlined] " : "", name));
    start_line(printer);
    put(printer, line);
    put(printer, "\n");
}

static bool print_segment(void *context, const struct nsp_segment *segment)
{
    struct printer *printer = context;
    start_line(printer);
    if (segment->is_gap) {
        put(printer, "<tracing errors>");
    } else {
        const struct label *first = label_of(printer, segment->first),
                           *last = label_of(printer, segment->last);
        put(printer, first->whole);
        put(printer, " to ");
        put(printer, first->has_line && last->has_line ? last->line : last->address);
    }
    put(printer, "  [");
    nsp_output_integer(&printer->output, segment->first.id);
    put(printer, ", ");
    nsp_output_integer(&printer->output, segment->last.id);
    put(printer, "]\n");
    return !ferror_unlocked(printer->output.stream);
}

static void close_text(void *context)
{
    ((struct printer *)context)->depth--;
}

static void break_line(struct printer *printer)
{
    if (printer->style.format != NSP_DUMP_PRETTY_JSON)
        return;
    put(printer, "\n");
    indent(printer, NSP_MIN(printer->depth, MOST_LEVELS));
}

/* `key` is NULL in an array. */
static void begin_item(struct printer *printer, const char *key)
{
    put(printer, printer->has_items ? "," : "");
    printer->has_items = true;
    if (printer->depth)
        break_line(printer);
    if (!key)
        return;
    put(printer, "\"");
    put(printer, key);
    put(printer, printer->style.format == NSP_DUMP_PRETTY_JSON ? "\": " : "\":");
}

static void open_bracket(struct printer *printer, const char *key, const char *bracket)
{
    begin_item(printer, key);
    put(printer, bracket);
    printer->depth++;
    printer->has_items = false;
}

static void close_bracket(struct printer *printer, const char *bracket)
{
    printer->depth--;
    if (printer->has_items)
        break_line(printer);
    put(printer, bracket);
    printer->has_items = true;
}

static void open_json(void *context)
{
    struct printer *printer = context;
    open_bracket(printer, printer->members.count ? "nestedCall" : NULL, "{");
    NSP_PUSH(&printer->members, NO_MEMBER);
}

static void write_untraced(void *context, uint32_t function, const struct nsp_source_frame *inlined)
{
    (void)function;
    (void)inlined;
    struct printer *printer = context;
    open_bracket(printer, "untracedPrefixSegment", "{");
    NSP_LAST(&printer->members) = IN_PREFIX;
}

/* Leaves the array of segments open. */
static void end_member(struct printer *printer)
{
    if (NSP_LAST(&printer->members) != NO_MEMBER)
        close_bracket(printer, "}");
    if (NSP_LAST(&printer->members) != IN_SEGMENT)
        open_bracket(printer, "tracedSegments", "[");
}

static void write_id(struct printer *printer, const char *key, uint64_t id)
{
    begin_item(printer, key);
    put(printer, "\"");
    nsp_output_integer(&printer->output, id);
    put(printer, "\"");
}

static bool write_segment(void *context, const struct nsp_segment *segment)
{
    struct printer *printer = context;
    end_member(printer);
    NSP_LAST(&printer->members) = IN_SEGMENT;
    open_bracket(printer, NULL, "{");
    write_id(printer, "firstInstructionId", segment->first.id);
    write_id(printer, "lastInstructionId", segment->last.id);
    return !ferror_unlocked(printer->output.stream);
}

static void close_json(void *context)
{
    struct printer *printer = context;
    end_member(printer);
    close_bracket(printer, "]");
    close_bracket(printer, "}");
    printer->members.count--;
}

static void release_printer(struct printer *printer)
{
    nsp_output_flush(&printer->output);
    NSP_EACH_ENTRY (entry, &printer->labels) {
        struct label *label = nsp_entry_pointer(entry);
        free(label->whole);
        free(label->line);
        free(label->address);
    }
    nsp_map_free_values(&printer->labels);
    NSP_RELEASE(&printer->members);
}

void nsp_dump_calls(struct nsp_trace *trace, const struct nsp_thread_row *thread,
                    struct nsp_dump_style style, FILE *stream)
{
    NSP_CLEANUP(release_printer)
    struct printer printer = {.trace = trace, .style = style, .output.stream = stream};
    if (style.format == NSP_DUMP_TEXT) {
        nsp_dump_print_thread(stream, thread);
        nsp_visit_segments(trace, thread->number,
                           &(struct nsp_segment_visitor){open_text, print_untraced, print_segment,
                                                         close_text, &printer});
        return;
    }
    open_bracket(&printer, NULL, "[");
    nsp_visit_segments(trace, thread->number,
                       &(struct nsp_segment_visitor){open_json, write_untraced, write_segment,
                                                     close_json, &printer});
    close_bracket(&printer, "]");
    put(&printer, "\n");
}
