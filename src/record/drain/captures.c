#include "record/drain/captures.h"

/* A handler that leaves by siglongjmp abandons the capture that it interrupted. */
enum {
    MOST_CAPTURES = 16,
    PATIENCE = 1 << 20
};

/* The index plus 1 of the innermost whose frame has these low bits, or 0. */
static size_t find(const struct nsp_captures *captures, uint64_t frame, uint64_t mask)
{
    size_t end = captures->count;
    while (end && (captures->items[end - 1].frame & mask) != frame)
        end--;
    return end;
}

void nsp_captures_begin(struct nsp_captures *captures, uint64_t frame, uint32_t id, uint64_t step)
{
    size_t stale = find(captures, frame, UINT64_MAX);
    if (stale || captures->count == MOST_CAPTURES)
        NSP_ERASE(captures, stale ? stale - 1 : 0, 1);
    NSP_RESERVE(captures, 1);
    struct nsp_capture *capture = &captures->items[captures->count++];
    capture->frame = frame;
    capture->start = step;
    capture->id = id;
    capture->count = 0;
    captures->patience = PATIENCE;
}

bool nsp_captures_add(struct nsp_captures *captures, const struct nsp_rt_record *record)
{
    size_t found = find(captures, record->time, UINT32_MAX);
    struct nsp_capture *capture = found ? &captures->items[found - 1] : NULL;
    if (!capture || record->site != capture->count + 1 || capture->count == NSP_MOST_VALUE_WORDS)
        return false;
    capture->words[capture->count++] = record->frame;
    return true;
}

const struct nsp_capture *nsp_captures_take(struct nsp_captures *captures, uint64_t frame)
{
    size_t found = find(captures, frame, UINT64_MAX);
    if (!found) {
        if (!--captures->patience)
            captures->count = 0;
        return NULL;
    }
    captures->count = found - 1;
    return &captures->items[found - 1];
}
