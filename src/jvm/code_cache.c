#include "jvm/code_cache.h"

#include "base/bisect.h"
#include "process/memory.h"

#define FREE_SEGMENT 0xff
#define MOST_HEAPS 8
#define MOST_RECORD_BYTES (16 << 20)
#define DEEPEST_INLINING 1024
#define AREA_SHIFT 9

static void read_heaps(struct nsp_jvm_code_cache *cache)
{
    const struct nsp_jvm_layout *layout = &cache->layout;
    int memory = layout->memory;
    uint64_t list = nsp_jvm_peek(memory, layout->heaps, 8);
    uint64_t items = nsp_jvm_peek(memory, list + layout->list.items, 8);
    uint64_t count = nsp_jvm_peek(memory, list + layout->list.length, 4);
    for (uint64_t i = 0; i < count && i < MOST_HEAPS; i++) {
        uint64_t heap = nsp_jvm_peek(memory, items + 8 * i, 8), space = heap + layout->heap.memory;
        NSP_PUSH(
            &cache->heaps,
            (struct nsp_jvm_heap){
                .memory = {nsp_jvm_peek(memory, space + layout->heap.low, 8),
                           nsp_jvm_peek(memory, space + layout->heap.high, 8)},
                .map = nsp_jvm_peek(memory, heap + layout->heap.map + layout->heap.low, 8),
                .segment_shift = nsp_jvm_peek(memory, heap + layout->heap.segment_shift, 1) & 31,
            });
    }
}

/* A heap has a byte for each segment, which says how far back to look for its block's start. */
static uint64_t find_block(struct nsp_jvm_code_cache *cache, uint64_t address)
{
    if (!cache->heaps.count)
        read_heaps(cache);
    NSP_EACH (heap, &cache->heaps) {
        if (!nsp_range_holds(heap->memory, address))
            continue;
        uint64_t segment = (address - heap->memory.start) >> heap->segment_shift;
        for (uint8_t back = 1; back;) {
            uint8_t map[256];
            uint64_t first = segment - NSP_MIN(segment, sizeof map - 1);
            if (!nsp_jvm_copy(cache->layout.memory, heap->map + first, map, segment - first + 1))
                return 0;
            for (; back && segment >= first; segment -= back)
                if ((back = map[segment - first]) == FREE_SEGMENT || back > segment)
                    return 0;
        }
        return heap->memory.start + (segment << heap->segment_shift);
    }
    return 0;
}

/* A blob's header, behind that of its block. */
struct header {
    const struct nsp_jvm_layout *layout;
    uint64_t start;
    struct nsp_jvm_copy copy;
};

static uint64_t field(const struct header *header, unsigned offset, size_t width)
{
    return nsp_jvm_field(&header->copy, header->layout->block.size + offset, width);
}

/* Of something within the blob, which versions give as a pointer or as an offset. */
static uint64_t place(const struct header *header, unsigned offset)
{
    return header->layout->has_offsets ? header->start + field(header, offset, 4)
                                       : field(header, offset, 8);
}

/* Like pread: 0 once the process has ended. */
static ssize_t read_header(struct header *header, const struct nsp_jvm_layout *layout,
                           uint64_t start)
{
    header->layout = layout;
    header->start = start;
    size_t size = (size_t)layout->block.size + layout->compiled.size;
    memset(header->copy.bytes, 0, size);
    return pread(layout->memory, header->copy.bytes, size, (off_t)(start - layout->block.size));
}

static bool is_used(const struct header *header)
{
    return nsp_jvm_field(&header->copy, header->layout->block.used, 1) == 1;
}

static void read_records(const struct header *header, struct nsp_jvm_blob *blob)
{
    const struct nsp_jvm_layout *layout = header->layout;
    uint64_t base = header->start, first = field(header, layout->compiled.records, 4), end = 0;
    if (layout->has_offsets) {
        uint64_t scopes = field(header, layout->compiled.scopes, 4);
        base = field(header, layout->compiled.immutable_data, 8);
        end = scopes >= first ? scopes : field(header, layout->compiled.immutable_size, 4);
        blob->scopes = base + scopes;
    } else {
        end = field(header, layout->compiled.records_end, 4);
        blob->scopes = field(header, layout->compiled.scopes, 8);
    }
    size_t size = end - first, stride = layout->record.size;
    if (!size || size > MOST_RECORD_BYTES ||
        stride < NSP_MAX(layout->record.pc, layout->record.scope) + sizeof(uint32_t))
        return;
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(size, 1);
    if (!nsp_jvm_copy(layout->memory, base + first, bytes, size))
        return;
    NSP_RESERVE(&blob->records, size / stride);
    for (size_t at = 0; at + stride <= size; at += stride) {
        struct nsp_jvm_record record;
        memcpy(&record.offset, bytes + at + layout->record.pc, sizeof record.offset);
        memcpy(&record.scope, bytes + at + layout->record.scope, sizeof record.scope);
        /* The first and the last few only mark the ends. */
        if (record.scope && record.offset <= blob->code.end - blob->code.start)
            NSP_PUSH(&blob->records, record);
    }
}

static void read_compiled(const struct header *header, struct nsp_jvm_blob *blob)
{
    const struct nsp_jvm_layout *layout = header->layout;
    blob->id = (uint32_t)field(header, layout->compiled.id, 4);
    blob->original_pc_at = (uint32_t)field(header, layout->compiled.original_pc, 4);
    blob->deopt_handlers[0] = place(header, layout->compiled.deopt);
    if (layout->compiled.deopt_handle)
        blob->deopt_handlers[1] = place(header, layout->compiled.deopt_handle);
    if (layout->blob.mutable_data)
        blob->metadata = field(header, layout->blob.mutable_data, 8) +
                         field(header, layout->blob.relocation_size, 4);
    else if (layout->has_offsets)
        blob->metadata = blob->code.end + field(header, layout->compiled.metadata, 2);
    else
        blob->metadata = blob->start + field(header, layout->compiled.metadata, 4);
    read_records(header, blob);
}

/* Most blobs share a few constant names. */
static char *name_at(struct nsp_jvm_code_cache *cache, uint64_t address)
{
    char *name = nsp_map_get_pointer(&cache->names, address);
    if (!name) {
        name = nsp_memory_read_string(cache->layout.memory, address);
        nsp_map_put(&cache->names, address, (uintptr_t)name);
    }
    return name;
}

static struct nsp_jvm_blob *read_blob(struct nsp_jvm_code_cache *cache, uint64_t start,
                                      uint64_t address)
{
    const struct nsp_jvm_layout *layout = &cache->layout;
    struct header header;
    if (read_header(&header, layout, start) <= 0 || !is_used(&header))
        return NULL;
    int32_t frame_words = (int32_t)field(&header, layout->blob.frame_size, 4);
    int16_t frame_complete = (int16_t)field(&header, layout->blob.frame_complete, 2);
    struct nsp_jvm_blob blob = {
        .start = start,
        .code = {place(&header, layout->blob.code),
                 start + field(&header, layout->blob.code_end, 4)},
        .frame_size = (uint32_t)NSP_MAX(frame_words, 0) * 8,
        .frame_complete = (uint32_t)NSP_MAX(frame_complete, 0),
        .number = (uint32_t)cache->all.count,
    };
    if (!nsp_range_holds(blob.code, address) || blob.code.start < start ||
        blob.code.end > layout->code.end)
        return NULL;
    blob.name = name_at(cache, field(&header, layout->blob.name, 8));
    if (!strcmp(blob.name, "nmethod") || !strcmp(blob.name, "native nmethod")) {
        blob.method = nsp_jvm_method_at(&cache->methods, layout,
                                        field(&header, layout->compiled.method, 8), cache->round);
        if (!blob.method)
            return NULL;
        read_compiled(&header, &blob);
    }
    nsp_jvm_check_passed(&blob.checks, cache->round);
    struct nsp_jvm_blob *kept = nsp_duplicate(&blob, sizeof blob);
    NSP_PUSH(&cache->all, kept);
    nsp_map_put(&cache->by_start, start, (uintptr_t)kept);
    return kept;
}

static void empty_blob(struct nsp_jvm_blob *blob)
{
    NSP_RELEASE(&blob->records);
    nsp_map_deinit(&blob->methods);
}

bool nsp_jvm_blob_is_current(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob)
{
    if (!nsp_jvm_check_is_due(&blob->checks, cache->round) || blob->is_gone)
        return !blob->is_gone;
    const struct nsp_jvm_layout *layout = &cache->layout;
    struct header header;
    blob->is_gone = read_header(&header, layout, blob->start) &&
                    (!is_used(&header) ||
                     blob->start + field(&header, layout->blob.code_end, 4) != blob->code.end ||
                     (blob->id && field(&header, layout->compiled.id, 4) != blob->id));
    if (blob->is_gone && nsp_jvm_was_in_use(&blob->checks, cache->round))
        NSP_PUSH(&cache->doubtful, blob->code);
    nsp_jvm_check_passed(&blob->checks, cache->round);
    if (blob->is_gone)
        empty_blob(blob);
    return !blob->is_gone;
}

static bool holds(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob, uint64_t address)
{
    return blob && nsp_range_holds(blob->code, address) && nsp_jvm_blob_is_current(cache, blob);
}

static struct nsp_jvm_blob *find_blob(struct nsp_jvm_code_cache *cache, uint64_t address)
{
    struct nsp_jvm_blob *blob = nsp_map_get_pointer(&cache->by_area, address >> AREA_SHIFT);
    if (holds(cache, blob, address))
        return blob;
    uint64_t block = find_block(cache, address);
    if (!block)
        return NULL;
    blob = nsp_map_get_pointer(&cache->by_start, block + cache->layout.block.size);
    if (!holds(cache, blob, address))
        blob = read_blob(cache, block + cache->layout.block.size, address);
    if (blob)
        nsp_map_put(&cache->by_area, address >> AREA_SHIFT, (uintptr_t)blob);
    return blob;
}

struct nsp_jvm_blob *nsp_jvm_blob_at(struct nsp_jvm_code_cache *cache, uint64_t address)
{
    struct nsp_jvm_blob *blob = find_blob(cache, address);
    NSP_EACH (range, &cache->doubtful)
        if (nsp_range_holds(*range, address))
            return NULL;
    return blob;
}

const struct nsp_jvm_record *nsp_jvm_record_at(const struct nsp_jvm_blob *blob, uint64_t address)
{
    const struct nsp_jvm_record *records = blob->records.items;
    size_t ended =
        NSP_BISECT(i, blob->records.count, records[i].offset <= address - blob->code.start);
    return ended < blob->records.count ? &records[ended] : NULL;
}

static const struct nsp_jvm_method *inlined_method(struct nsp_jvm_code_cache *cache,
                                                   struct nsp_jvm_blob *blob, uint32_t index)
{
    struct nsp_jvm_method *method = nsp_map_get_pointer(&blob->methods, index);
    if (!method) {
        uint64_t slot = blob->metadata + 8 * ((uint64_t)index - 1);
        method = nsp_jvm_method_at(&cache->methods, &cache->layout,
                                   nsp_jvm_peek(cache->layout.memory, slot, 8), cache->round);
        if (method)
            nsp_map_put(&blob->methods, index, (uintptr_t)method);
    }
    return method;
}

/* Scopes are written in order, callers first, so one read serves a chain and its neighbours. */
static struct nsp_reader scope_reader(struct nsp_jvm_code_cache *cache,
                                      const struct nsp_jvm_blob *blob, uint64_t scope)
{
    enum {
        HEAD = 15
    };
    if (cache->scopes.blob != blob || scope < cache->scopes.start ||
        scope + HEAD > cache->scopes.start + cache->scopes.size) {
        uint64_t start = scope - NSP_MIN(scope, sizeof cache->scopes.bytes / 4 * 3);
        ssize_t got = pread(cache->layout.memory, cache->scopes.bytes, sizeof cache->scopes.bytes,
                            (off_t)(blob->scopes + start));
        cache->scopes.blob = blob;
        cache->scopes.start = start;
        cache->scopes.size = (uint64_t)NSP_MAX(got, 0);
    }
    struct nsp_reader reader = nsp_reader_over(cache->scopes.bytes, cache->scopes.size);
    nsp_read_bytes(&reader, scope - cache->scopes.start);
    return reader;
}

/* A scope begins with its caller's, its method, and its bytecode plus 1. */
static bool read_chain(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob, uint32_t scope,
                       struct nsp_jvm_levels *levels)
{
    bool avoids_zero = cache->layout.numbers_avoid_zero;
    for (unsigned depth = 0; scope; depth++) {
        struct nsp_reader reader = scope_reader(cache, blob, scope);
        scope = nsp_jvm_read_number(&reader, avoids_zero);
        uint32_t index = nsp_jvm_read_number(&reader, avoids_zero);
        int32_t bytecode = (int32_t)(nsp_jvm_read_number(&reader, avoids_zero) - 1);
        const struct nsp_jvm_method *method =
            reader.failed ? NULL : inlined_method(cache, blob, index);
        if (!method || depth == DEEPEST_INLINING)
            return false;
        NSP_PUSH(levels, (struct nsp_jvm_level){method, nsp_jvm_method_line(method, bytecode)});
    }
    return true;
}

void nsp_jvm_blob_levels(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob,
                         uint64_t address, struct nsp_jvm_levels *levels)
{
    size_t before = levels->count;
    bool is_prologue = address - blob->code.start < blob->frame_complete;
    const struct nsp_jvm_record *record = is_prologue ? NULL : nsp_jvm_record_at(blob, address);
    if (record && read_chain(cache, blob, record->scope, levels))
        return;
    levels->count = before;
    NSP_PUSH(levels,
             (struct nsp_jvm_level){blob->method, is_prologue ? blob->method->first_line : 0});
}

void nsp_jvm_code_cache_deinit(struct nsp_jvm_code_cache *cache)
{
    NSP_EACH (blob, &cache->all) {
        empty_blob(*blob);
        free(*blob);
    }
    NSP_RELEASE(&cache->all);
    NSP_RELEASE(&cache->heaps);
    NSP_RELEASE(&cache->doubtful);
    nsp_map_deinit(&cache->by_start);
    nsp_map_deinit(&cache->by_area);
    nsp_map_free_values(&cache->names);
    nsp_jvm_methods_deinit(&cache->methods);
}
