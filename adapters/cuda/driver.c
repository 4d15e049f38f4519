/* The driver's launches, copies and waits, of which CUPTI tells. Those that no wrapper has seen
 * become spans here: they come from libraries with a runtime of their own, such as cuBLAS, from
 * stripped programs, and from users of the driver's own API. */
#include <string.h>

#include "adapters/cuda/cupti.h"

enum {
    MOST_CALLS = 2048, /* The driver may be newer than the headers. */
    REMEMBERED = 1 << 18,
};

enum kind {
    OTHER,
    LAUNCHES,
    LAUNCHES_CONFIGURED,
    LAUNCHES_GRAPH,
    TRANSFERS,
    WAITS
};

static uint8_t kinds[MOST_CALLS];

/* Each has a correlation id above the low half of the number that it maps to. */
static uint64_t launches[REMEMBERED];
static uint64_t latest_launch;

uint64_t launch_of(uint32_t correlation)
{
    uint64_t entry = __atomic_load_n(&launches[correlation % REMEMBERED], __ATOMIC_ACQUIRE);
    uint64_t latest = __atomic_load_n(&latest_launch, __ATOMIC_RELAXED);
    return entry && entry >> 32 == correlation ? latest - (uint64_t)(int32_t)(latest - entry) : 0;
}

static void correlate(uint32_t correlation, uint64_t launch)
{
    __atomic_store_n(&latest_launch, launch, __ATOMIC_RELAXED);
    __atomic_store_n(&launches[correlation % REMEMBERED],
                     (uint64_t)correlation << 32 | (uint32_t)launch, __ATOMIC_RELEASE);
}

static struct kernel kernel_of(const CUpti_CallbackData *call)
{
    const char *name = call->symbolName ? call->symbolName : "unknown";
    return (struct kernel){name, nsp_text_key(name)};
}

/* The parameters of all launches of the first kind start alike, as do those of the second. */
static void begin_driver_launch(enum kind kind, const CUpti_CallbackData *call)
{
    const cuLaunchKernel_params *plain = call->functionParams;
    const CUlaunchConfig *given =
        kind == LAUNCHES ? NULL : ((const cuLaunchKernelEx_params *)call->functionParams)->config;
    CUlaunchConfig config = given ? *given : (CUlaunchConfig){0};
    if (kind == LAUNCHES)
        config = (CUlaunchConfig){plain->gridDimX,       plain->gridDimY,          plain->gridDimZ,
                                  plain->blockDimX,      plain->blockDimY,         plain->blockDimZ,
                                  plain->sharedMemBytes, .hStream = plain->hStream};
    begin_launch(kernel_of(call), (dim3){config.gridDimX, config.gridDimY, config.gridDimZ},
                 (dim3){config.blockDimX, config.blockDimY, config.blockDimZ},
                 config.sharedMemBytes, config.hStream);
}

static void begin_span(enum kind kind, const CUpti_CallbackData *call)
{
    if (kind == LAUNCHES || kind == LAUNCHES_CONFIGURED) {
        begin_driver_launch(kind, call);
        return;
    }
    uint64_t name = nsp_send_text(call->functionName);
    uint64_t launch = kind == WAITS ? 0 : number_launch();
    if (kind == WAITS)
        NSP_FIRE(NSP_NAMED_WAITS, "*", "name", name);
    else if (kind == TRANSFERS)
        NSP_FIRE(NSP_NAMED_TRANSFERS, "*", "name, launch", name, launch);
    else
        NSP_FIRE(NSP_NAMED_MANAGES, "*", "name, launch", name, launch);
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *data)
{
    (void)unused;
    const CUpti_CallbackData *call = data;
    enum kind kind = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MOST_CALLS ? kinds[id] : OTHER;
    if (kind == OTHER)
        return;
    if (call->callbackSite == CUPTI_API_ENTER) {
        if (enter_call())
            begin_span(kind, call);
        if (open_call.launch && kind != WAITS)
            correlate(call->correlationId, open_call.launch);
    } else if (open_call.depth && leave_call()) {
        if (kind == LAUNCHES || kind == LAUNCHES_CONFIGURED)
            end_launch();
        else
            NSP_SPAN_END("*");
    }
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static enum kind kind_of(const char *name)
{
    if (starts_with(name, "cuLaunchKernelEx"))
        return LAUNCHES_CONFIGURED;
    if (starts_with(name, "cuLaunchKernel") ||
        (starts_with(name, "cuLaunchCooperativeKernel") && !strstr(name, "MultiDevice")))
        return LAUNCHES;
    if (starts_with(name, "cuGraphLaunch"))
        return LAUNCHES_GRAPH;
    if (starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset"))
        return TRANSFERS;
    return strstr(name, "Synchronize") ? WAITS : OTHER;
}

CUptiResult subscribe_to_driver(CUpti_SubscriberHandle *subscriber)
{
    CUptiResult result = cupti.Subscribe(subscriber, on_call, NULL);
    const char *name = NULL;
    for (uint32_t id = 1; !result && id < MOST_CALLS &&
                          !cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
         id++) {
        kinds[id] = name ? kind_of(name) : OTHER;
        if (kinds[id] != OTHER)
            result = cupti.EnableCallback(1, *subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    return result;
}
