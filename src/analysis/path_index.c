#include "analysis/path_index.h"

/* At most a third full, since a second probe is a mispredicted branch. */
enum {
    SLOTS_PER_PATH = 3,
    FEWEST_BITS = 4
};

static void place(struct nsp_path_index *index, struct nsp_path_slot slot)
{
    uint32_t at = slot.path >> index->shift;
    while (index->slots[at].node)
        at = (at + 1) & index->mask;
    index->slots[at] = slot;
}

void nsp_path_reserve(struct nsp_path_index *index, size_t count)
{
    if (index->slots && count * SLOTS_PER_PATH <= index->mask)
        return;
    struct nsp_path_index old = *index;
    unsigned bits = FEWEST_BITS;
    while (count * SLOTS_PER_PATH >= (size_t)1 << bits)
        bits++;
    index->slots = nsp_alloc((size_t)1 << bits, sizeof *index->slots);
    index->mask = (1U << bits) - 1;
    index->shift = 32 - bits;
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].node)
            place(index, old.slots[i]);
    free(old.slots);
}

void nsp_path_add(struct nsp_path_index *index, uint32_t path, uint32_t node)
{
    nsp_path_reserve(index, ++index->count);
    place(index, (struct nsp_path_slot){path, node});
}

void nsp_path_index_deinit(struct nsp_path_index *index)
{
    free(index->slots);
    *index = (struct nsp_path_index){0};
}
