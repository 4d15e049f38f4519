#include "itrace/parked_stacks.h"

enum {
    MOST_FRAMES = 1 << 20,
    FINDABLE_FRAMES = 32, /* The innermost of each stack. */
};

struct nsp_parked_ring {
    struct nsp_parked_ring *older, *newer;
    struct stack *stack;
    size_t index; /* Of a frame. */
};

struct stack {
    struct nsp_shadow_frames frames;
    struct nsp_parked_ring age;
    size_t waiter_count;
    struct nsp_parked_ring waiters[];
};

/* Each returns the ring's oldest, or NULL. */
static struct nsp_parked_ring *join(struct nsp_parked_ring *oldest, struct nsp_parked_ring *link)
{
    link->newer = oldest ? oldest : link;
    link->older = oldest ? oldest->older : link;
    link->newer->older = link->older->newer = link;
    return link->newer;
}

static struct nsp_parked_ring *quit(struct nsp_parked_ring *oldest, struct nsp_parked_ring *link)
{
    if (link->newer == link)
        return NULL;
    link->newer->older = link->older;
    link->older->newer = link->newer;
    return oldest == link ? link->newer : oldest;
}

static struct nsp_shadow_frames unpark(struct nsp_parked_stacks *parked, struct stack *stack)
{
    struct nsp_shadow_frames frames = stack->frames;
    for (size_t i = 0; i < stack->waiter_count; i++) {
        uint64_t address = frames.items[stack->waiters[i].index].from.end;
        struct nsp_parked_ring *rest =
            quit(nsp_map_get_pointer(&parked->waiting, address), &stack->waiters[i]);
        if (rest)
            nsp_map_put(&parked->waiting, address, (uintptr_t)rest);
        else
            nsp_map_remove(&parked->waiting, address);
    }
    parked->oldest = quit(parked->oldest, &stack->age);
    parked->frame_count -= frames.capacity;
    free(stack);
    return frames;
}

static void forget_oldest(struct nsp_parked_stacks *parked)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a stack leaves the ring before it is freed.
    free(unpark(parked, parked->oldest->stack).items);
}

void nsp_parked_stacks_put(struct nsp_parked_stacks *parked, struct nsp_shadow_frames *frames)
{
    while (parked->oldest && parked->frame_count + frames->capacity > MOST_FRAMES)
        forget_oldest(parked);
    size_t findable = NSP_MIN(frames->count, FINDABLE_FRAMES);
    struct stack *stack = nsp_alloc(1, sizeof *stack + findable * sizeof *stack->waiters);
    stack->frames = *frames;
    stack->age.stack = stack;
    parked->oldest = join(parked->oldest, &stack->age);
    parked->frame_count += frames->capacity;
    for (size_t index = frames->count; index-- > frames->count - findable;) {
        if (frames->items[index].link != NSP_LINK_BY_CALL)
            continue;
        struct nsp_parked_ring *waiter = &stack->waiters[stack->waiter_count++];
        *waiter = (struct nsp_parked_ring){.stack = stack, .index = index};
        uint64_t address = frames->items[index].from.end;
        nsp_map_put(&parked->waiting, address,
                    (uintptr_t)join(nsp_map_get_pointer(&parked->waiting, address), waiter));
    }
    *frames = (struct nsp_shadow_frames){0};
}

bool nsp_parked_stacks_take(struct nsp_parked_stacks *parked, uint64_t address,
                            struct nsp_shadow_frames *frames, size_t *index)
{
    const struct nsp_parked_ring *waiter = nsp_map_get_pointer(&parked->waiting, address);
    if (!waiter)
        return false;
    *index = waiter->index;
    *frames = unpark(parked, waiter->stack);
    return true;
}

void nsp_parked_stacks_deinit(struct nsp_parked_stacks *parked)
{
    while (parked->oldest)
        forget_oldest(parked);
    nsp_map_deinit(&parked->waiting);
}
