#include "record/drain/devices.h"

#include <stdio.h>

#include "record/drain/nesting.h"
#include "trace/parallel.h"

enum {
    HELD_NS = 2000000000,
    MOST_HELD = 1 << 18,
    JITTER_NS = 1000, /* A smaller overlap comes of converting the device's clock. */
    MOST_LANES = 64,
    MOST_TRACKS = 1 << 16, /* Of a process. */
};

/* A stream has more than one if its spans overlap, as those of a graph may. */
struct nsp_device_track {
    struct nsp_track *track;
    uint64_t now;
    uint32_t next_lane; /* An index plus 1, or 0. */
    char name[48];
};

/* Returns its index plus 1. */
static uint32_t add_track(struct nsp_devices *devices, struct nsp_nesting *nesting,
                          const struct nsp_device_span *span, uint32_t lane)
{
    struct nsp_device_track added = {.now = span->start};
    int length =
        snprintf(added.name, sizeof added.name, "GPU %u stream %u", span->device, span->stream);
    if (lane)
        snprintf(added.name + length, sizeof added.name - (size_t)length, " (%u)", lane + 1);
    added.track =
        nsp_track_begin(nesting->session->recording, devices->pid,
                        NSP_FIRST_DEVICE_TID + nesting->device_tracks++, added.name, span->start);
    NSP_PUSH(&devices->tracks, added);
    return (uint32_t)devices->tracks.count;
}

/* The stream's first that is free when the span starts; NULL if there are too many. */
static struct nsp_device_track *find_track(struct nsp_devices *devices, struct nsp_nesting *nesting,
                                           const struct nsp_device_span *span)
{
    uint64_t key = (uint64_t)span->device << 32 | span->stream;
    bool is_full = devices->tracks.count >= MOST_TRACKS;
    if (is_full && !nsp_map_get(&devices->streams, key))
        return NULL;
    if (!nsp_map_get(&devices->streams, key))
        nsp_map_put(&devices->streams, key, add_track(devices, nesting, span, 0));
    uint64_t jitter =
        NSP_MIN(nsp_tsc_steps_in(&nesting->session->tsc, JITTER_NS), (span->end - span->start) / 2);
    size_t at = nsp_map_get(&devices->streams, key) - 1;
    for (uint32_t lane = 1; devices->tracks.items[at].now > span->start + jitter; lane++) {
        if (lane == MOST_LANES || (is_full && !devices->tracks.items[at].next_lane))
            return NULL;
        if (!devices->tracks.items[at].next_lane) {
            uint32_t added = add_track(devices, nesting, span, lane);
            devices->tracks.items[at].next_lane = added;
        }
        at = devices->tracks.items[at].next_lane - 1;
    }
    return &devices->tracks.items[at];
}

/* No hook ran in it, so it ends by an event that is charged nothing. */
static void append(struct nsp_devices *devices, struct nsp_nesting *nesting,
                   const struct nsp_device_span *span)
{
    struct nsp_device_track *track = find_track(devices, nesting, span);
    if (!track) {
        nsp_recording_add_lost(nesting->session->recording, 1);
        return;
    }
    uint64_t start = NSP_MAX(span->start, track->now);
    struct nsp_event events[NSP_DEVICE_ARGUMENTS + 3] = {
        {start - track->now, span->function, NSP_EVENT_ENTER}};
    size_t count = 1;
    for (uint32_t i = 0; i < span->argument_count; i++)
        events[count++] = (struct nsp_event){span->arguments[i], 0, NSP_EVENT_ARGUMENT};
    events[count++] = (struct nsp_event){span->end - start, 0, NSP_EVENT_ELAPSE};
    events[count++] = (struct nsp_event){0, 0, NSP_EVENT_CLOSE};
    nsp_track_append(track->track, events, count);
    track->now = span->end;
}

static int earliest_first(const void *left, const void *right)
{
    const struct nsp_device_span *a = left, *b = right;
    return a->start != b->start ? NSP_COMPARE(a->start, b->start) : NSP_COMPARE(a->end, b->end);
}

/* Those that started before `step`, and any more that leave only `most` held. */
static void release(struct nsp_devices *devices, struct nsp_nesting *nesting, uint64_t step,
                    size_t most)
{
    NSP_SORT(&devices->held, earliest_first);
    size_t count = 0;
    for (; count < devices->held.count &&
           (devices->held.items[count].start < step || devices->held.count - count > most);
         count++)
        append(devices, nesting, &devices->held.items[count]);
    NSP_ERASE(&devices->held, 0, count);
}

void nsp_devices_add(struct nsp_devices *devices, struct nsp_nesting *nesting,
                     const struct nsp_device_span *span)
{
    NSP_PUSH(&devices->held, *span);
    if (devices->held.count == MOST_HELD)
        release(devices, nesting, 0, MOST_HELD / 2);
}

void nsp_devices_settle(struct nsp_devices *devices, struct nsp_nesting *nesting, uint64_t now)
{
    if (!devices->held.count || now < devices->next_settling)
        return;
    uint64_t held = nsp_tsc_steps_in(&nesting->session->tsc, HELD_NS);
    release(devices, nesting, now - NSP_MIN(now, held), SIZE_MAX);
    if (now != UINT64_MAX)
        devices->next_settling = now + held / 2;
}

void nsp_devices_finish(struct nsp_devices *devices, struct nsp_nesting *nesting)
{
    release(devices, nesting, 0, 0);
    NSP_EACH (track, &devices->tracks)
        nsp_track_end(track->track, track->name);
    if (devices->is_recording)
        nsp_recording_add_warning(
            nesting->session->recording,
            "A process that used a GPU was not seen to call exit, so the last "
            "of its kernels and copies may be missing from the GPU's tracks.");
    NSP_RELEASE(&devices->held);
    NSP_RELEASE(&devices->tracks);
    nsp_map_deinit(&devices->streams);
}
