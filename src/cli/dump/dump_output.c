#include "cli/dump/dump_output.h"

#include <inttypes.h>

#include "text/json.h"
#include "text/text.h"

enum {
    MNEMONIC_WIDTH = 6,
    KIND_WIDTH = 12,
    OPERANDS_WIDTH = 25,
    ID_AND_TIME = 128, /* Room for all that comes before an item's own text. */
};

/* All of an instruction's output that is the same each time it runs. */
struct rendering {
    const uint8_t *bytes;
    struct rendering *next; /* What followed it last time, and mostly does again; or NULL. */
    uint64_t context;       /* A hash of what its header stands for, without the offsets. */
    size_t header_size, size;
    char text[]; /* The header, then the rest. */
};

struct nsp_dump_printer {
    struct nsp_dump_style style;
    const char *comma, *colon; /* Of JSON members. */
    struct nsp_map renderings; /* By an instruction's bytes. */
    struct rendering *latest;  /* Or NULL. */
    bool has_items, after_gap;
    struct nsp_output output;
};

void nsp_dump_print_thread(FILE *stream, const struct nsp_thread_row *thread)
{
    fprintf(stream, "thread #%zu: tid = %" PRIu32 "\n", thread->number + 1, thread->tid);
}

struct nsp_dump_printer *nsp_dump_begin(FILE *stream, struct nsp_dump_style style,
                                        const struct nsp_thread_row *thread)
{
    struct nsp_dump_printer *printer = nsp_alloc(1, sizeof *printer);
    printer->style = style;
    printer->comma = style.format == NSP_DUMP_PRETTY_JSON ? ",\n    " : ",";
    printer->colon = style.format == NSP_DUMP_PRETTY_JSON ? ": " : ":";
    printer->output.stream = stream;
    if (style.format == NSP_DUMP_TEXT)
        nsp_dump_print_thread(stream, thread);
    else
        nsp_output_text(&printer->output, "[");
    return printer;
}

static void add_offset(char **text, uint64_t offset)
{
    if (offset)
        nsp_text_append(text, "", " + %" PRIu64, offset);
}

/* Without offsets, it has the source's whole path, and where each inlined copy was called. */
static char *header_of(const struct nsp_instruction_info *info, bool offsets)
{
    if (!info->module)
        return nsp_strdup("(none)");
    char *text = nsp_format("%s`%s", offsets ? basename(info->module) : info->module,
                            info->frame_count ? "" : "(none)");
    for (size_t i = info->frame_count; i-- > 0;) {
        const struct nsp_frame_info *frame = &info->frames[i];
        nsp_text_append(&text, i + 1 < info->frame_count ? " [inlined] " : "", "%s",
                        frame->function ? frame->function : "(none)");
        add_offset(&text, offsets ? frame->offset : 0);
        if (!frame->file || !frame->line || (i && offsets))
            continue;
        nsp_text_append(&text, "", " at %s:%" PRIu32, offsets ? basename(frame->file) : frame->file,
                        frame->line);
        if (frame->column)
            nsp_text_append(&text, "", ":%" PRIu32, frame->column);
    }
    return text;
}

char *nsp_dump_header(const struct nsp_instruction_info *info)
{
    return header_of(info, true);
}

static char *instruction_text(struct nsp_dump_style style, const struct nsp_item *item,
                              const struct nsp_instruction_info *info)
{
    char *text = nsp_format("0x%016" PRIx64, item->address);
    if (!info)
        return text;
    nsp_text_append(&text, "    ", "%-*s", style.kind ? KIND_WIDTH : 0,
                    style.kind ? info->control : "");
    if (*info->operands)
        nsp_text_append(&text, "", "%-*s %-*s", MNEMONIC_WIDTH, info->mnemonic,
                        info->target ? OPERANDS_WIDTH : 0, info->operands);
    else
        nsp_text_append(&text, "", "%s", info->mnemonic);
    if (info->target) {
        nsp_text_append(&text, " ; ", "%s", info->target);
        add_offset(&text, info->target_offset);
    }
    return text;
}

static char *note_text(const struct nsp_item *item)
{
    char *text = nsp_format("(%s) %s", item->kind == NSP_ITEM_GAP ? "error" : "event", item->text);
    if (item->kind == NSP_ITEM_TICK)
        nsp_text_append(&text, " ", "[%" PRIu64 "]", item->value);
    else if (item->kind == NSP_ITEM_CPU)
        nsp_text_append(&text, " ", "[new CPU=%" PRIu64 "]", item->value);
    else if (item->kind == NSP_ITEM_SYNC)
        nsp_text_append(&text, " ", "[offset = 0x%" PRIx64 "]", item->value);
    else if (item->kind == NSP_ITEM_INTERRUPTED && item->value)
        nsp_text_append(&text, " ", "[signal %" PRIu64 "]", item->value);
    return text;
}

static void add_number(const struct nsp_dump_printer *printer, char **members, const char *key,
                       uint64_t value)
{
    nsp_text_append(members, printer->comma, "\"%s\"%s%" PRIu64, key, printer->colon, value);
}

static void add_string(const struct nsp_dump_printer *printer, char **members, const char *key,
                       const char *value)
{
    NSP_AUTO_FREE char *quoted = value ? nsp_json_quote(value) : NULL;
    nsp_text_append(members, printer->comma, "\"%s\"%s%s", key, printer->colon,
                    quoted ? quoted : "null");
}

static char *instruction_members(const struct nsp_dump_printer *printer,
                                 const struct nsp_item *item,
                                 const struct nsp_instruction_info *info)
{
    char *members = nsp_format("\"loadAddress\"%s\"0x%" PRIx64 "\"", printer->colon, item->address);
    if (!info)
        return members;
    const struct nsp_frame_info *frame = info->frame_count ? info->frames : NULL;
    add_string(printer, &members, "module", info->module ? basename(info->module) : NULL);
    add_string(printer, &members, "symbol", frame ? frame->function : NULL);
    add_string(printer, &members, "mnemonic", info->mnemonic);
    if (printer->style.kind)
        add_string(printer, &members, "controlFlowKind", info->control);
    if (frame && frame->file && frame->line) {
        add_string(printer, &members, "source", frame->file);
        add_number(printer, &members, "line", frame->line);
        add_number(printer, &members, "column", frame->column);
    }
    return members;
}

static char *note_members(const struct nsp_dump_printer *printer, const struct nsp_item *item)
{
    char *members = NULL;
    add_string(printer, &members, item->kind == NSP_ITEM_GAP ? "error" : "event", item->text);
    if (item->kind == NSP_ITEM_TICK)
        add_number(printer, &members, "hwClock", item->value);
    else if (item->kind == NSP_ITEM_CPU)
        add_number(printer, &members, "cpuId", item->value);
    else if (item->kind == NSP_ITEM_INTERRUPTED && item->value)
        add_number(printer, &members, "signal", item->value);
    if (item->kind == NSP_ITEM_SYNC) {
        NSP_AUTO_FREE char *offset = nsp_format("offset = 0x%" PRIx64, item->value);
        add_string(printer, &members, "syncPointMetadata", offset);
    }
    return members;
}

/* Consumes `text`. */
static char *as_line(const struct nsp_dump_printer *printer, const char *indent, char *text)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, printer->style.unicode);
    free(text);
    return nsp_format("%s%s\n", indent, harmless);
}

static struct rendering *render(const struct nsp_dump_printer *printer,
                                struct nsp_item_cursor *cursor, const struct nsp_item *item)
{
    const struct nsp_instruction_info *info =
        printer->style.raw ? NULL : nsp_item_cursor_instruction(cursor);
    bool is_text = printer->style.format == NSP_DUMP_TEXT, headed = is_text && info;
    NSP_AUTO_FREE char *context = headed ? header_of(info, false) : NULL;
    NSP_AUTO_FREE char *header = headed ? as_line(printer, "  ", header_of(info, true)) : NULL;
    NSP_AUTO_FREE char *rest =
        is_text ? as_line(printer, "", instruction_text(printer->style, item, info))
                : instruction_members(printer, item, info);
    size_t header_size = header ? strlen(header) : 0, size = strlen(rest);
    struct rendering *rendering = nsp_alloc(1, sizeof *rendering + header_size + size + 1);
    *rendering = (struct rendering){item->bytes, NULL, context ? nsp_map_key_of(context) : 0,
                                    header_size, size};
    stpcpy(stpcpy(rendering->text, header ? header : ""), rest);
    return rendering;
}

static char *write_time(char *at, double ns)
{
    double bounded = ns < 0x1p63 ? ns : 0x1p63;
    uint64_t whole = (uint64_t)bounded;
    at = nsp_write_integer(at, whole);
    *at++ = '.';
    return nsp_write_digits(at, (uint64_t)((bounded - (double)whole) * 1000), 3);
}

static void put_text_start(struct nsp_dump_printer *printer, const struct nsp_item *item)
{
    char *at = stpcpy(nsp_output_reserve(&printer->output, ID_AND_TIME), "    ");
    at = stpcpy(nsp_write_integer(at, item->id), ": ");
    if (printer->style.time && item->has_time)
        at = stpcpy(write_time(stpcpy(at, "["), item->time_ns), " ns] ");
    else if (printer->style.time)
        at = stpcpy(at, "[unavailable] ");
    nsp_output_commit(&printer->output, at);
}

static void put_json_start(struct nsp_dump_printer *printer, const struct nsp_item *item)
{
    char *at = nsp_output_reserve(&printer->output, ID_AND_TIME);
    if (printer->has_items)
        *at++ = ',';
    at = printer->style.format == NSP_DUMP_JSON ? stpcpy(at, "{\"id\":")
                                                : stpcpy(at, "\n  {\n    \"id\": ");
    at = stpcpy(nsp_write_integer(at, item->id), printer->comma);
    if (printer->style.time) {
        at = stpcpy(stpcpy(at, "\"timestamp_ns\""), printer->colon);
        at = item->has_time ? stpcpy(write_time(stpcpy(at, "\""), item->time_ns), "\"")
                            : stpcpy(at, "null");
        at = stpcpy(at, printer->comma);
    }
    nsp_output_commit(&printer->output, at);
}

static void put_item(struct nsp_dump_printer *printer, const struct nsp_item *item,
                     const char *text, size_t size)
{
    if (printer->style.format == NSP_DUMP_TEXT)
        put_text_start(printer, item);
    else
        put_json_start(printer, item);
    nsp_output_bytes(&printer->output, text, size);
    if (printer->style.format == NSP_DUMP_JSON)
        nsp_output_text(&printer->output, "}");
    else if (printer->style.format == NSP_DUMP_PRETTY_JSON)
        nsp_output_text(&printer->output, "\n  }");
    printer->has_items = true;
    printer->after_gap = item->kind == NSP_ITEM_GAP;
}

static void put_note(struct nsp_dump_printer *printer, const struct nsp_item *item)
{
    bool is_text = printer->style.format == NSP_DUMP_TEXT;
    if (is_text && item->kind == NSP_ITEM_GAP && !printer->after_gap)
        nsp_output_text(&printer->output, "    ...missing instructions\n");
    NSP_AUTO_FREE char *text =
        is_text ? as_line(printer, "", note_text(item)) : note_members(printer, item);
    put_item(printer, item, text, strlen(text));
}

static struct rendering *find_rendering(struct nsp_dump_printer *printer,
                                        struct nsp_item_cursor *cursor, const struct nsp_item *item)
{
    struct rendering *latest = printer->latest;
    if (latest && latest->next && latest->next->bytes == item->bytes)
        return latest->next;
    struct rendering *rendering = nsp_map_get_pointer(&printer->renderings, (uintptr_t)item->bytes);
    if (!rendering) {
        rendering = render(printer, cursor, item);
        nsp_map_put(&printer->renderings, (uintptr_t)item->bytes, (uintptr_t)rendering);
    }
    if (latest)
        latest->next = rendering;
    return rendering;
}

static void put_instruction(struct nsp_dump_printer *printer, struct nsp_item_cursor *cursor,
                            const struct nsp_item *item)
{
    struct rendering *rendering = find_rendering(printer, cursor, item);
    if (!printer->latest || rendering->context != printer->latest->context)
        nsp_output_bytes(&printer->output, rendering->text, rendering->header_size);
    printer->latest = rendering;
    put_item(printer, item, rendering->text + rendering->header_size, rendering->size);
}

bool nsp_dump_item(struct nsp_dump_printer *printer, struct nsp_item_cursor *cursor,
                   const struct nsp_item *item)
{
    if (item->kind == NSP_ITEM_INSTRUCTION)
        put_instruction(printer, cursor, item);
    else
        put_note(printer, item);
    return !ferror_unlocked(printer->output.stream);
}

void nsp_dump_end(struct nsp_dump_printer *printer, bool has_more)
{
    bool on_its_line = printer->style.format == NSP_DUMP_PRETTY_JSON && printer->has_items;
    if (printer->style.format != NSP_DUMP_TEXT)
        nsp_output_text(&printer->output, on_its_line ? "\n]\n" : "]\n");
    else if (!has_more)
        nsp_output_text(&printer->output, "    no more data\n");
    nsp_output_flush(&printer->output);
    nsp_map_free_values(&printer->renderings);
    free(printer);
}
