#include "jit/dump.h"

#include <elf.h>

#include "base/bytes.h"
#include "base/map.h"
#include "jit/dump_format.h"
#include "jit/java.h"
#include "jit/names.h"
#include "jit/v8.h"
#include "text/text.h"

#define PREFIX_SIZE 16
#define LARGEST_RECORD (1 << 28)
#define V8_PADDING 0xdeadbeef
#define LONGEST_IDLE_START (UINT64_C(1) << 42) /* About an hour, on either clock. */

struct nsp_jitdump {
    struct nsp_jit_map *map;
    const struct nsp_jit_clock *clock;
    struct nsp_bytes unfinished; /* The start of the header or of a record. */
    uint64_t offset;             /* In the file, of that. */

    bool has_header, swapped, is_tsc, is_foreign;
    uint64_t origin; /* The timestamp at which it was begun. */
    bool has_records, estimated;
    struct nsp_v8 *v8; /* NULL if another runtime wrote it. */

    /* The bodies of records that wait for their LOAD. Threads may interleave them. */
    struct nsp_map debug_infos; /* By the code's address. */
    struct nsp_bytes unwinding;
    struct nsp_jit_lines lines;
    struct nsp_jit_frames frames;
    struct nsp_map codes; /* By their indexes. */

    char *stopped; /* Why no more is read, or NULL. */
    size_t skipped;
    uint64_t first_skipped; /* An offset. */
};

struct body {
    size_t size;
    uint8_t bytes[];
};

struct nsp_jitdump *nsp_jitdump_create(struct nsp_jit_map *map, const struct nsp_jit_clock *clock)
{
    struct nsp_jitdump *dump = nsp_alloc(1, sizeof *dump);
    dump->map = map;
    dump->clock = clock;
    return dump;
}

void nsp_jitdump_destroy(struct nsp_jitdump *dump)
{
    if (!dump)
        return;
    NSP_RELEASE(&dump->unfinished);
    NSP_RELEASE(&dump->unwinding);
    NSP_RELEASE(&dump->lines);
    NSP_RELEASE(&dump->frames);
    nsp_map_free_values(&dump->debug_infos);
    nsp_map_deinit(&dump->codes);
    nsp_v8_destroy(dump->v8);
    free(dump->stopped);
    free(dump);
}

static uint64_t shifted(uint64_t ns, double by)
{
    if (by < 0)
        return -by < (double)ns ? ns - (uint64_t)-by : 0;
    return by < (double)(UINT64_MAX - ns) ? ns + (uint64_t)by : UINT64_MAX;
}

static uint64_t time_of(struct nsp_jitdump *dump, uint64_t stamp)
{
    /* Some runtimes put the date in the header, and the first record has to stand in for it. */
    if (!dump->has_records && (dump->v8 || stamp - dump->origin > LONGEST_IDLE_START))
        dump->origin = stamp;
    dump->has_records = true;

    const struct nsp_jit_clock *clock = dump->clock;
    if (!dump->is_tsc && clock->is_monotonic)
        return shifted(stamp, -(double)clock->ahead_ns);
    if (dump->is_tsc && clock->ticks)
        return shifted(clock->ns, (double)(int64_t)(stamp - clock->ticks) * clock->ns_per_tick);
    dump->estimated = true;
    double since = (double)(int64_t)(stamp - dump->origin);
    return shifted(clock->begun_ns, dump->is_tsc ? since * clock->ns_per_tick : since);
}

/* Keeps the entries that are whole. */
static bool read_lines(struct nsp_jit_fields *entries, uint64_t count,
                       const struct nsp_jit_code *code, struct nsp_jit_lines *lines)
{
    const char *file = NULL;
    for (; count; count--) {
        uint64_t offset = nsp_jit_read_u64(entries) - code->address;
        uint32_t line = nsp_jit_read_u32(entries);
        nsp_jit_read_u32(entries); /* The discriminator. */
        const char *name = nsp_read_string(&entries->bytes);
        if (entries->bytes.failed)
            return false;
        if (strcmp(name, NSP_JITDUMP_SAME_FILE) != 0)
            file = *name ? name : NULL;
        if (offset < code->size)
            NSP_PUSH(lines, {(uint32_t)offset, NSP_JIT_NO_FRAME, {file, line, 0}});
    }
    return true;
}

static bool add_lines(struct nsp_jitdump *dump, const struct body *body, struct nsp_jit_code *code)
{
    struct nsp_jit_fields entries = {nsp_reader_over(body->bytes, body->size), dump->swapped};
    uint64_t count = nsp_jit_read_u64(&entries);
    dump->lines.count = 0;
    bool whole = dump->v8 ? nsp_v8_read_lines(dump->v8, &entries, count, code, &dump->lines)
                          : read_lines(&entries, count, code, &dump->lines) &&
                                nsp_java_read_inlining(&entries, code, &dump->lines, &dump->frames);
    code->lines = dump->lines.items;
    code->line_count = (uint32_t)dump->lines.count;
    return whole;
}

static bool add_unwinding(const struct nsp_jitdump *dump, struct nsp_jit_code *code)
{
    struct nsp_jit_fields fields = {nsp_reader_over(dump->unwinding.items, dump->unwinding.count),
                                    dump->swapped};
    uint64_t size = nsp_jit_read_u64(&fields), index_size = nsp_jit_read_u64(&fields);
    nsp_jit_read_u64(&fields); /* How much of it is mapped. */
    const uint8_t *data = nsp_read_bytes(&fields.bytes, size);
    if (!data || index_size > size)
        return false;
    if (index_size == size || dump->is_foreign)
        return true;
    /* The specification puts .eh_frame_hdr first, and writers put it last. It starts with its
     * version, 1, where an .eh_frame has a length that is a multiple of 4. */
    size_t skip = data[0] == 1 ? index_size : 0;
    code->eh_frame = data + skip;
    code->eh_frame_size = (uint32_t)(size - index_size);
    code->eh_frame_offset = (uint32_t)(((code->size + UINT64_C(7)) & ~UINT64_C(7)) + skip);
    return true;
}

static bool read_load(struct nsp_jitdump *dump, struct nsp_jit_fields *fields, uint64_t ns)
{
    nsp_read_bytes(&fields->bytes, 16); /* The process, the thread and `vma`. */
    struct nsp_jit_code code = {.address = nsp_jit_read_u64(fields)};
    uint64_t size = nsp_jit_read_u64(fields), index = nsp_jit_read_u64(fields);
    const char *name = nsp_read_string(&fields->bytes);
    size_t left = nsp_reader_left(&fields->bytes);
    if (fields->bytes.failed || size > UINT32_MAX || (left && left < size && left >= 8))
        return false;
    code.size = (uint32_t)size;
    if (size && left >= size && !dump->is_foreign) {
        /* Padding is zeros, and may stand before the code, as perf has it, or after. */
        const uint8_t *rest = nsp_read_bytes(&fields->bytes, left);
        bool padded_after = true;
        for (size_t i = size; i < left; i++)
            padded_after &= !rest[i];
        code.bytes = padded_after && rest[0] ? rest : rest + left - size;
    }
    nsp_jit_name_read(dump->map, name, strlen(name), &code);
    if (dump->v8)
        nsp_v8_declare(dump->v8, &code);

    NSP_AUTO_FREE struct body *debug_info = nsp_map_get_pointer(&dump->debug_infos, code.address);
    nsp_map_remove(&dump->debug_infos, code.address);
    bool whole = !debug_info || add_lines(dump, debug_info, &code);
    whole &= !dump->unwinding.count || add_unwinding(dump, &code);
    nsp_map_put(&dump->codes, index, (uintptr_t)nsp_jit_map_load(dump->map, ns, &code));
    return whole;
}

static bool read_move(struct nsp_jitdump *dump, struct nsp_jit_fields *fields, uint64_t ns)
{
    nsp_read_bytes(&fields->bytes, 24); /* The process, the thread, `vma` and the old address. */
    uint64_t address = nsp_jit_read_u64(fields), size = nsp_jit_read_u64(fields);
    const struct nsp_jit_code *code = nsp_map_get_pointer(&dump->codes, nsp_jit_read_u64(fields));
    if (fields->bytes.failed)
        return false;
    if (code)
        nsp_jit_map_move(dump->map, ns, code, address);
    else
        nsp_jit_map_unload(dump->map, ns, address, size);
    return code;
}

static bool keep_debug_info(struct nsp_jitdump *dump, struct nsp_jit_fields *fields, uint64_t stamp)
{
    uint64_t address = nsp_jit_read_u64(fields);
    size_t size = nsp_reader_left(&fields->bytes);
    if (size < 8)
        return false;
    if (nsp_java_is_unload(*fields)) {
        nsp_java_unload(dump->map, time_of(dump, stamp), address);
        return true;
    }
    struct body *body = nsp_resize(NULL, sizeof *body + size, 1);
    body->size = size;
    memcpy(body->bytes, nsp_read_bytes(&fields->bytes, size), size);
    free(nsp_map_get_pointer(&dump->debug_infos, address));
    nsp_map_put(&dump->debug_infos, address, (uintptr_t)body);
    return true;
}

static void read_record(struct nsp_jitdump *dump, struct nsp_jit_fields fields)
{
    uint32_t id = nsp_jit_read_u32(&fields);
    nsp_jit_read_u32(&fields); /* Its size. */
    uint64_t stamp = nsp_jit_read_u64(&fields);
    bool whole = true;
    if (id == NSP_JITDUMP_LOAD) {
        whole = read_load(dump, &fields, time_of(dump, stamp));
        dump->unwinding.count = 0;
    } else if (id == NSP_JITDUMP_MOVE) {
        whole = read_move(dump, &fields, time_of(dump, stamp));
    } else if (id == NSP_JITDUMP_DEBUG_INFO) {
        whole = keep_debug_info(dump, &fields, stamp);
    } else if (id == NSP_JITDUMP_UNWINDING_INFO) {
        dump->unwinding.count = 0;
        nsp_put_bytes(&dump->unwinding, fields.bytes.data + PREFIX_SIZE,
                      fields.bytes.size - PREFIX_SIZE);
    }
    if (!whole && !dump->skipped++)
        dump->first_skipped = dump->offset;
}

static void read_header(struct nsp_jitdump *dump, struct nsp_jit_fields fields)
{
    nsp_read_bytes(&fields.bytes, 4); /* The magic number. */
    uint32_t version = nsp_jit_read_u32(&fields);
    nsp_jit_read_u32(&fields); /* Its size. */
    dump->is_foreign = nsp_jit_read_u32(&fields) != EM_X86_64 || dump->swapped;
    if (nsp_jit_read_u32(&fields) == V8_PADDING)
        dump->v8 = nsp_v8_create(dump->map);
    nsp_jit_read_u32(&fields); /* The process. */
    dump->origin = nsp_jit_read_u64(&fields);
    uint64_t flags = nsp_jit_read_u64(&fields);
    dump->is_tsc = flags & NSP_JITDUMP_FLAG_TSC;
    dump->has_header = true;
    if (version > 1)
        dump->stopped = nsp_format("it has version %u, and only version 1 is known", version);
    else if (flags & ~(uint64_t)NSP_JITDUMP_FLAG_TSC)
        dump->stopped = nsp_format("its header has unknown flags, %#lx", flags);
}

/* Of the header or the record that `bytes` start with. 0 if that is yet to be seen, or at damage.
 */
static size_t size_of_next(struct nsp_jitdump *dump, const uint8_t *bytes, size_t size)
{
    struct nsp_jit_fields fields = {nsp_reader_over(bytes, size), dump->swapped};
    if (!dump->has_header) {
        uint32_t magic = (uint32_t)nsp_read_fixed(&fields.bytes, 4);
        dump->swapped = fields.swapped = magic == __builtin_bswap32(NSP_JITDUMP_MAGIC);
        if (!fields.bytes.failed && magic != NSP_JITDUMP_MAGIC && !dump->swapped)
            dump->stopped = nsp_strdup("it is not a jitdump");
    }
    nsp_jit_read_u32(&fields);
    size_t claimed = nsp_jit_read_u32(&fields);
    if (fields.bytes.failed || dump->stopped)
        return 0;
    if (claimed >= (dump->has_header ? PREFIX_SIZE : NSP_JITDUMP_HEADER_SIZE) &&
        claimed <= LARGEST_RECORD)
        return claimed;
    dump->stopped =
        nsp_format("it is damaged at byte %lu; what comes before is used", dump->offset);
    return 0;
}

/* Returns how many bytes that took. */
static size_t read_whole_parts(struct nsp_jitdump *dump, const uint8_t *bytes, size_t size)
{
    size_t used = 0;
    while (!dump->stopped) {
        size_t next = size_of_next(dump, bytes + used, size - used);
        if (!next || next > size - used)
            break;
        struct nsp_jit_fields fields = {nsp_reader_over(bytes + used, next), dump->swapped};
        if (dump->has_header)
            read_record(dump, fields);
        else
            read_header(dump, fields);
        used += next;
        dump->offset += next;
    }
    return used;
}

void nsp_jitdump_feed(struct nsp_jitdump *dump, const uint8_t *bytes, size_t size)
{
    struct nsp_bytes *unfinished = &dump->unfinished;
    if (dump->stopped || !size)
        return;
    nsp_put_bytes(unfinished, bytes, size);
    size_t used = read_whole_parts(dump, unfinished->items, unfinished->count);
    NSP_ERASE(unfinished, 0, used);
}

bool nsp_jitdump_has_stopped(const struct nsp_jitdump *dump)
{
    return dump->stopped;
}

bool nsp_jitdump_times_are_estimated(const struct nsp_jitdump *dump)
{
    return dump->estimated;
}

bool nsp_jitdump_is_prompt(const struct nsp_jitdump *dump)
{
    return dump->v8;
}

char *nsp_jitdump_fault(const struct nsp_jitdump *dump, bool file_ends_here)
{
    char *fault = NULL;
    if (dump->skipped)
        nsp_text_append(&fault, "; ", "it has %zu damaged record%s, from byte %lu on",
                        dump->skipped, nsp_plural(dump->skipped), dump->first_skipped);
    if (dump->stopped)
        nsp_text_append(&fault, "; ", "%s", dump->stopped);
    else if (file_ends_here && !dump->has_header)
        nsp_text_append(&fault, "; ", "it is %s", dump->unfinished.count ? "cut off" : "empty");
    else if (file_ends_here && dump->unfinished.count)
        nsp_text_append(&fault, "; ", "it is cut off after byte %lu; what comes before is used",
                        dump->offset);
    return fault;
}

void nsp_jitdump_find_inlining(struct nsp_jitdump *dump, const struct nsp_jit_code *code)
{
    if (dump->v8)
        nsp_v8_find_inlining(dump->v8, code);
}
