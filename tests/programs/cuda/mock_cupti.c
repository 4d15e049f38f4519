/* Stands in for both the driver and CUPTI, so that the device's side can be tested without a GPU.
 * mock_run has a kernel "run" between two readings of the clock that the tool gave. */
#include <cupti.h>
#include <stdlib.h>
#include <string.h>

#include "mock_cupti.h"

static CUpti_CallbackFunc callback;
static CUpti_TimestampCallbackFunc read_clock;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_ActivityKernel9 records[64];
static size_t record_count;

CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

uint64_t mock_clock(void)
{
    return read_clock ? read_clock() : 0;
}

uint32_t mock_launch(const char *name)
{
    static uint32_t correlation = 100;
    cuLaunchKernel_params parameters = {NULL, 3, 2, 1, 32, 2, 1, 0, NULL, NULL, NULL};
    CUpti_CallbackData call = {
        .functionParams = &parameters, .symbolName = name, .correlationId = ++correlation};
    for (int site = CUPTI_API_ENTER; callback && site <= CUPTI_API_EXIT; site++) {
        call.callbackSite = (CUpti_ApiCallbackSite)site;
        callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, 1, &call);
    }
    return correlation;
}

void mock_run(const char *name, uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end)
{
    records[record_count++] = (CUpti_ActivityKernel9){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                      .start = start,
                                                      .end = end,
                                                      .streamId = stream,
                                                      .gridX = 3,
                                                      .gridY = 2,
                                                      .gridZ = 1,
                                                      .correlationId = correlation,
                                                      .name = name};
}

/* Records come only at the end, so that the tool's own thread has nothing to race with. */
CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    uint8_t *buffer = NULL;
    size_t size = 0, most = 0;
    if (!flag)
        return CUPTI_SUCCESS;
    request(&buffer, &size, &most);
    memcpy(buffer, records, record_count * sizeof *records);
    complete(NULL, 0, buffer, size, record_count * sizeof *records);
    record_count = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof *records : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc given, void *data)
{
    if (callback)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    callback = given;
    *subscriber = (CUpti_SubscriberHandle)&callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    callback = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    *name = "cuLaunchKernel";
    return id == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc given)
{
    read_clock = given;
    return getenv("MOCK_REFUSES") ? CUPTI_ERROR_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc asks,
                                           CUpti_BuffersCallbackCompleteFunc gives)
{
    request = asks;
    complete = gives;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    *text = "CUPTI_ERROR_NOT_SUPPORTED";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped)
{
    *dropped = 2;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return CUPTI_SUCCESS;
}
