/* The tracks of one process's devices: one for each stream, whose spans come late, out of order and
 * with their own times. Needs the session's lock. */
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct nsp_nesting;

enum {
    NSP_DEVICE_ARGUMENTS = 4
};

struct nsp_device_span {
    uint64_t start, end; /* Steps. */
    uint32_t device, stream;
    uint32_t function, argument_count;
    uint64_t arguments[NSP_DEVICE_ARGUMENTS];
};

/* A zeroed one is empty. */
struct nsp_devices {
    uint32_t pid;
    bool is_recording; /* Its adapter may hold spans that it has not sent. */
    struct NSP_VECTOR(struct nsp_device_span) held;
    uint64_t next_settling; /* A step. */
    struct NSP_VECTOR(struct nsp_device_track) tracks;
    struct nsp_map streams; /* From a device and a stream to the index of its first track plus 1. */
};

void nsp_devices_add(struct nsp_devices *devices, struct nsp_nesting *nesting,
                     const struct nsp_device_span *span);

/* Gives the tracks the spans that by step `now` no earlier one is likely to follow; all of them if
 * that is UINT64_MAX. */
void nsp_devices_settle(struct nsp_devices *devices, struct nsp_nesting *nesting, uint64_t now);

/* Once the process's threads have all ended. */
void nsp_devices_finish(struct nsp_devices *devices, struct nsp_nesting *nesting);
