/* CUPTI, which is opened only once a program starts the driver. */
#pragma once

#include <cupti.h>

#include "adapters/cuda/calls.h"

/* clang-format off */
#define CUPTI_FUNCTIONS(X)                                                                         \
    X(Subscribe) X(Unsubscribe) X(EnableCallback) X(GetCallbackName) X(GetResultString)            \
    X(ActivityRegisterTimestampCallback) X(ActivityRegisterCallbacks) X(ActivityEnable)            \
    X(ActivityDisable) X(ActivityFlushAll) X(ActivityGetNextRecord) X(ActivityGetNumDroppedRecords)
/* clang-format on */

#define CUPTI_MEMBER(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct cupti {
    CUPTI_FUNCTIONS(CUPTI_MEMBER)
} cupti;

/* driver.c */

CUptiResult subscribe_to_driver(CUpti_SubscriberHandle *subscriber);

/* The number of the call that the driver's call with this id was, or was part of; or 0. */
uint64_t launch_of(uint32_t correlation);

/* activities.c */

CUptiResult start_activities(void);

/* Sends what CUPTI still holds. */
void stop_activities(void);
