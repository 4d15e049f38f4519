#include "itrace/code.h"

#include "trace/event.h"

enum block {
    OBJECTS,
    STRETCHES,
    BYTES,
    PLACES,
    BLOCKS
};

/* Runs of one byte compress to nearly nothing, so a small file could otherwise ask for any amount
 * of memory. */
#define MOST_ENTRIES (1U << 26)
#define MOST_BYTES (1U << 31)

void nsp_code_put_object(struct nsp_code_encoder *encoder, struct nsp_code_object object)
{
    nsp_put_uleb(&encoder->objects, object.start);
    nsp_put_uleb(&encoder->objects, object.end - object.start);
    nsp_put_uleb(&encoder->objects, object.module + 1U);
    nsp_put_uleb(&encoder->objects, object.bias);
}

void nsp_code_put_bytes(struct nsp_code_encoder *encoder, uint32_t object, uint64_t address,
                        const uint8_t *bytes, size_t size)
{
    nsp_put_uleb(&encoder->stretches, object);
    nsp_put_uleb(&encoder->stretches, nsp_to_zigzag(address - encoder->last_stretch));
    nsp_put_uleb(&encoder->stretches, size);
    nsp_put_bytes(&encoder->bytes, bytes, size);
    encoder->last_stretch = address + size;
}

void nsp_code_put_place(struct nsp_code_encoder *encoder, uint32_t object, uint64_t address)
{
    nsp_put_uleb(&encoder->places, object);
    nsp_put_uleb(&encoder->places, nsp_to_zigzag(address - encoder->last_place));
    encoder->last_place = address;
}

size_t nsp_code_encoder_finish(const struct nsp_code_encoder *encoder,
                               struct nsp_block blocks[NSP_MAX_BLOCKS])
{
    blocks[OBJECTS] = (struct nsp_block){&encoder->objects, NSP_PACK_REPEATS};
    blocks[STRETCHES] = (struct nsp_block){&encoder->stretches, NSP_PACK_REPEATS};
    blocks[BYTES] = (struct nsp_block){&encoder->bytes, NSP_PACK_REPEATS};
    blocks[PLACES] = (struct nsp_block){&encoder->places, NSP_PACK_REPEATS};
    return BLOCKS;
}

void nsp_code_encoder_deinit(struct nsp_code_encoder *encoder)
{
    NSP_RELEASE(&encoder->objects);
    NSP_RELEASE(&encoder->stretches);
    NSP_RELEASE(&encoder->bytes);
    NSP_RELEASE(&encoder->places);
    encoder->last_stretch = encoder->last_place = 0;
}

static bool read_objects(struct nsp_traced_code *code, struct nsp_reader block, size_t module_count)
{
    while (nsp_reader_left(&block)) {
        struct nsp_code_object object = {.start = nsp_read_uleb(&block)};
        object.end = object.start + nsp_read_uleb(&block);
        uint64_t module = nsp_read_uleb(&block);
        object.module = (uint32_t)module - 1;
        object.bias = nsp_read_uleb(&block);
        if (block.failed || object.end < object.start || module > module_count ||
            code->objects.count == MOST_ENTRIES)
            return false;
        NSP_PUSH(&code->objects, object);
    }
    return true;
}

static bool read_stretches(struct nsp_traced_code *code, struct nsp_reader block,
                           struct nsp_reader bytes)
{
    for (uint64_t address = 0; nsp_reader_left(&block);) {
        uint64_t object = nsp_read_uleb(&block);
        address += nsp_from_zigzag(nsp_read_uleb(&block));
        uint64_t size = nsp_read_uleb(&block);
        const uint8_t *data = nsp_read_bytes(&bytes, size);
        if (block.failed || !data || object >= code->objects.count || address + size < address ||
            code->stretches.count == MOST_ENTRIES || code->bytes.count > MOST_BYTES)
            return false;
        NSP_PUSH(&code->stretches, {address, code->bytes.count, size, (uint32_t)object});
        nsp_put_bytes(&code->bytes, data, size);
        address += size;
    }
    return true;
}

static bool read_places(struct nsp_traced_code *code, struct nsp_reader block)
{
    for (uint64_t address = 0; nsp_reader_left(&block);) {
        uint64_t object = nsp_read_uleb(&block);
        address += nsp_from_zigzag(nsp_read_uleb(&block));
        if (block.failed || object >= code->objects.count || code->places.count == MOST_ENTRIES)
            return false;
        NSP_PUSH(&code->places, {address, (uint32_t)object});
    }
    return true;
}

struct nsp_error *nsp_traced_code_read(struct nsp_traced_code *code, const struct nsp_chunk *chunk,
                                       size_t module_count)
{
    if (read_objects(code, chunk->blocks[OBJECTS], module_count) &&
        read_stretches(code, chunk->blocks[STRETCHES], chunk->blocks[BYTES]) &&
        read_places(code, chunk->blocks[PLACES]))
        return NULL;
    return nsp_error_create("its code is invalid");
}

static int by_position(const void *left, const void *right)
{
    const struct nsp_code_stretch *a = left, *b = right;
    return a->object != b->object ? NSP_COMPARE(a->object, b->object)
                                  : NSP_COMPARE(a->address, b->address);
}

/* Joins the stretches that touch. */
void nsp_traced_code_seal(struct nsp_traced_code *code)
{
    NSP_SORT(&code->stretches, by_position);
    struct nsp_bytes joined = {0};
    struct nsp_code_stretch *last = NULL;
    NSP_EACH (next, &code->stretches) {
        struct nsp_code_stretch stretch = *next;
        if (!last || last->object != stretch.object ||
            stretch.address > last->address + last->size) {
            last = last ? last + 1 : next;
            *last = (struct nsp_code_stretch){stretch.address, joined.count, 0, stretch.object};
        }
        size_t known = last->address + last->size - stretch.address;
        if (known < stretch.size) {
            nsp_put_bytes(&joined, code->bytes.items + stretch.at + known, stretch.size - known);
            last->size += stretch.size - known;
        }
    }
    code->stretches.count = last ? (size_t)(last - code->stretches.items) + 1 : 0;
    NSP_RELEASE(&code->bytes);
    code->bytes = joined;
}

static int holds(const void *key, const void *item)
{
    const struct nsp_code_stretch *wanted = key, *stretch = item;
    bool inside =
        wanted->object == stretch->object && wanted->address - stretch->address < stretch->size;
    return inside ? 0 : by_position(key, item) < 0 ? -1 : 1;
}

const uint8_t *nsp_traced_code_bytes(const struct nsp_traced_code *code, uint32_t object,
                                     uint64_t address, size_t *size)
{
    const struct nsp_code_stretch *stretch =
        NSP_SEARCH(&code->stretches, holds, {.address = address, .object = object});
    *size = stretch ? stretch->address + stretch->size - address : 0;
    return stretch ? code->bytes.items + stretch->at + (address - stretch->address) : NULL;
}

void nsp_traced_code_deinit(struct nsp_traced_code *code)
{
    NSP_RELEASE(&code->objects);
    NSP_RELEASE(&code->places);
    NSP_RELEASE(&code->stretches);
    NSP_RELEASE(&code->bytes);
}
