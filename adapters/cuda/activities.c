/* What the device did, from CUPTI's records. Later versions of a record only add fields. */
#include <stdlib.h>
#include <time.h>

#include "adapters/cuda/cupti.h"

enum {
    BUFFER_SIZE = 256 << 10 /* One is held back while any of its kernels has yet to end. */
};

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMSET};

static _Atomic size_t unfinished, dropped;

/* CUPTI converts the device's times to this clock, which is the trace's. */
static uint64_t read_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static uint64_t read_usual_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#define SEND(role, probe, text, record, amount_name, amount)                                       \
    do {                                                                                           \
        if (!(record)->start || (record)->end < (record)->start) {                                 \
            unfinished++;                                                                          \
            break;                                                                                 \
        }                                                                                          \
        uint64_t key = nsp_send_text(text), launch = launch_of((record)->correlationId);           \
        uint64_t stream = (uint64_t)(record)->deviceId << 32 | (record)->streamId;                 \
        NSP_FIRE(role, probe, "name, start, end, stream, " amount_name ", launch", key,            \
                 (record)->start, (record)->end, stream, (uint64_t)(amount), launch);              \
    } while (0)

static const char *name_of_copy(uint8_t kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return "cuda:copy_to_device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return "cuda:copy_to_host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return "cuda:copy_in_host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
        return "cuda:copy_to_peer";
    default:
        return "cuda:copy_in_device";
    }
}

static void send_record(const CUpti_Activity *record)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    const CUpti_ActivityMemcpy5 *copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *peer = (const void *)record;
    const CUpti_ActivityMemset4 *fill = (const void *)record;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        SEND(NSP_DEVICE_WORKS, "*:kernel", kernel->name ? kernel->name : "unknown", kernel,
             "blocks", (int64_t)kernel->gridX * kernel->gridY * kernel->gridZ);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        SEND(NSP_DEVICE_TRANSFERS, "*", name_of_copy(copy->copyKind), copy, "bytes", copy->bytes);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        SEND(NSP_DEVICE_TRANSFERS, "*", name_of_copy(peer->copyKind), peer, "bytes", peer->bytes);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        SEND(NSP_DEVICE_TRANSFERS, "*", "cuda:fill", fill, "bytes", fill->bytes);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t filled)
{
    (void)size;
    for (CUpti_Activity *record = NULL; !cupti.ActivityGetNextRecord(buffer, filled, &record);)
        send_record(record);
    free(buffer);
    size_t count = 0;
    if (!cupti.ActivityGetNumDroppedRecords(context, stream, &count))
        dropped += count;
}

CUptiResult start_activities(void)
{
    CUptiResult result = cupti.ActivityRegisterTimestampCallback(read_ticks);
    result = result ? result : cupti.ActivityRegisterCallbacks(give_buffer, take_buffer);
    for (size_t i = 0; !result && i < sizeof kinds / sizeof *kinds; i++)
        result = cupti.ActivityEnable(kinds[i]);
    return result;
}

void stop_activities(void)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
    cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cupti.ActivityRegisterTimestampCallback(read_usual_clock);
    if (unfinished)
        nsp_send_note("%zu kernels or copies had not ended, and are not on the GPU's tracks",
                      (size_t)unfinished);
    if (dropped)
        nsp_send_note("CUPTI dropped %zu kernels or copies from the GPU's tracks", (size_t)dropped);
}
