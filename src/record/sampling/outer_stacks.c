#include "record/sampling/outer_stacks.h"

#include <sys/uio.h>

enum {
    FIRST_READING = 128 << 10,
    LARGEST_READING = 8 << 20,
    OLDEST_ROUNDS = 10,
    MARGIN = 16 << 10, /* Read from further in, for the next samples. */
};

size_t nsp_stack_read(uint32_t tid, uint64_t address, void *bytes, size_t size)
{
    ssize_t count = process_vm_readv((pid_t)tid, &(struct iovec){bytes, size}, 1,
                                     &(struct iovec){(void *)(uintptr_t)address, size}, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

static struct nsp_stack_copy copy_of(const struct nsp_stack_snapshot *snapshot)
{
    return (struct nsp_stack_copy){snapshot->start, snapshot->bytes.items, snapshot->bytes.count,
                                   false};
}

static uint64_t end_of(struct nsp_stack_copy copy)
{
    return copy.start + copy.size;
}

/* All in one go, so that its parts are of one moment. */
static void take(struct nsp_stack_snapshot *snapshot, uint32_t tid, uint64_t start, size_t size)
{
    snapshot->start = start;
    snapshot->has_served = snapshot->has_failed = false;
    snapshot->bytes.count = 0;
    NSP_RESERVE(&snapshot->bytes, size);
    snapshot->bytes.count = nsp_stack_read(tid, start, snapshot->bytes.items, size);
    snapshot->is_whole = snapshot->bytes.count < size || size >= LARGEST_READING;
}

/* The words that the witnesses had as return addresses. */
struct testimony {
    uint64_t slots[NSP_WITNESSES], words[NSP_WITNESSES];
    size_t count;
    uint64_t lowest;
};

static struct testimony hear(const struct nsp_witnesses *witnesses, struct nsp_stack_copy copy)
{
    struct testimony heard = {.lowest = UINT64_MAX};
    for (size_t i = 0; i < NSP_MIN(witnesses->count, NSP_WITNESSES); i++) {
        uint64_t slot = heard.slots[heard.count] = witnesses->stack_pointers[i] - 8;
        if (nsp_unwind_read(&(struct nsp_unwind_cursor){.stack = &copy}, slot,
                            &heard.words[heard.count])) {
            heard.count++;
            heard.lowest = NSP_MIN(heard.lowest, slot);
        }
    }
    return heard;
}

static bool agrees(const struct testimony *heard, struct nsp_stack_copy copy)
{
    for (size_t i = 0; i < heard->count; i++) {
        uint64_t word = 0;
        if (!nsp_unwind_read(&(struct nsp_unwind_cursor){.stack = &copy}, heard->slots[i], &word) ||
            word != heard->words[i])
            return false;
    }
    return true;
}

bool nsp_outer_stack_extend(struct nsp_outer_stack *outer, uint32_t tid, uint64_t round,
                            const struct nsp_witnesses *witnesses, struct nsp_stack_copy *copy)
{
    struct testimony heard = hear(witnesses, *copy);
    if (!heard.count)
        return false;
    const uint64_t end = end_of(*copy);
    struct nsp_stack_snapshot *latest = &outer->latest;
    uint64_t start = NSP_MAX(heard.lowest - NSP_MIN(heard.lowest, MARGIN), copy->start);
    if (latest->round != round) {
        struct nsp_bytes spare = latest->has_served ? outer->earlier.bytes : latest->bytes;
        if (latest->has_served)
            outer->earlier = *latest;
        *latest = (struct nsp_stack_snapshot){UINT64_MAX, round, spare, false, false, false};
        latest->bytes.count = 0;
    }
    if (heard.lowest < latest->start || (end_of(copy_of(latest)) <= end && !latest->is_whole) ||
        heard.lowest - latest->start > LARGEST_READING)
        take(latest, tid, start,
             NSP_MIN(NSP_MAX(4 * (end - start), FIRST_READING), LARGEST_READING));
    const struct nsp_stack_snapshot *choices[] = {
        latest->has_failed ? NULL : latest,
        round - outer->earlier.round <= OLDEST_ROUNDS ? &outer->earlier : NULL};
    for (size_t i = 0; i < NSP_LENGTH(choices); i++)
        if (choices[i] && end_of(copy_of(choices[i])) > end &&
            agrees(&heard, copy_of(choices[i]))) {
            *copy = copy_of(choices[i]);
            return true;
        }
    return false;
}

bool nsp_outer_stack_judge(struct nsp_outer_stack *outer, const struct nsp_stack_copy *copy,
                           bool has_served)
{
    struct nsp_stack_snapshot *latest = &outer->latest;
    if (copy->bytes != latest->bytes.items)
        return false;
    latest->has_served |= has_served;
    latest->has_failed = !latest->has_served;
    return latest->has_failed;
}

void nsp_outer_stack_deinit(struct nsp_outer_stack *outer)
{
    NSP_RELEASE(&outer->latest.bytes);
    NSP_RELEASE(&outer->earlier.bytes);
    *outer = (struct nsp_outer_stack){0};
}
