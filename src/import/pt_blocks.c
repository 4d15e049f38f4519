#include "import/pt_blocks.h"

#define SYNC "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define LONGEST_PAYLOAD 8
#define REFILL (16U << 10)

const uint8_t *nsp_pt_find_sync(const uint8_t *at, const uint8_t *end)
{
    const uint8_t *sync = at < end ? memmem(at, (size_t)(end - at), SYNC, NSP_PT_SYNC_SIZE) : NULL;
    /* The packet before may end like one. */
    for (size_t slid = 0; sync && slid < LONGEST_PAYLOAD; slid += 2, sync += 2)
        if (end - sync < NSP_PT_SYNC_SIZE + 2 || memcmp(sync + NSP_PT_SYNC_SIZE, SYNC, 2) != 0)
            break;
    return sync;
}

/* False at a loss, and at the end. */
static bool refill(struct nsp_pt_blocks *blocks)
{
    for (; blocks->part < blocks->stream->parts.count; blocks->part++, blocks->taken = 0) {
        const struct nsp_pt_part *part = &blocks->stream->parts.items[blocks->part];
        size_t size = NSP_MIN(part->size - blocks->taken, REFILL);
        if (size)
            nsp_put_bytes(&blocks->window, part->data + blocks->taken, size);
        blocks->taken += size;
        if (size || part->loss)
            return size;
    }
    return false;
}

/* Where in the window the first synchronisation packet from `from` on is; else the window's end,
 * once nothing more can follow it. */
static size_t reach_sync(struct nsp_pt_blocks *blocks, size_t from)
{
    enum {
        DOUBT = NSP_PT_SYNC_SIZE + LONGEST_PAYLOAD /* So near the end, more data could move it. */
    };
    struct nsp_bytes *window = &blocks->window;
    for (bool more = true;; more = refill(blocks)) {
        const uint8_t *sync = nsp_pt_find_sync(window->items + from, window->items + window->count);
        size_t at = sync ? (size_t)(sync - window->items) : window->count;
        if (!more || window->count - at >= DOUBT)
            return at;
        from = NSP_MAX(from + DOUBT + LONGEST_PAYLOAD, window->count) - DOUBT - LONGEST_PAYLOAD;
    }
}

static void drop_used(struct nsp_pt_blocks *blocks)
{
    struct nsp_bytes *window = &blocks->window;
    NSP_RESERVE(window, 1);
    if (blocks->used < window->count / 2)
        return;
    NSP_ERASE(window, 0, blocks->used);
    blocks->window_offset += blocks->used;
    blocks->used = 0;
}

struct nsp_pt_block nsp_pt_blocks_next(struct nsp_pt_blocks *blocks)
{
    struct nsp_pt_block block = {0};
    size_t start = 0;
    for (;; blocks->part++, blocks->taken = 0) {
        drop_used(blocks);
        blocks->used = start = reach_sync(blocks, blocks->used);
        if (start < blocks->window.count)
            break;
        if (blocks->part == blocks->stream->parts.count)
            return block;
        block.loss = blocks->stream->parts.items[blocks->part].loss;
    }
    blocks->used = reach_sync(blocks, start + NSP_PT_SYNC_SIZE);
    block.data = blocks->window.items + start;
    block.size = blocks->used - start;
    block.offset = blocks->window_offset + start;
    return block;
}

void nsp_pt_blocks_deinit(struct nsp_pt_blocks *blocks)
{
    NSP_RELEASE(&blocks->window);
}
