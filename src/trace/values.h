/* Turns the words of NSP_EVENT_ARGUMENT and NSP_EVENT_RESULT into typed values. */
#pragma once

#include "nanospan/trace.h"
#include "trace/catalog.h"

/* Of one call's arguments, or of its result. */
#define NSP_MOST_VALUE_WORDS ((size_t)NSP_MOST_PARAMETERS * (2 + NSP_LONGEST_STRING / 8))

/* A zeroed one is empty. */
struct nsp_values {
    struct nsp_value *items;
    size_t count, capacity;
    struct NSP_VECTOR(char) text;
};

/* Replaces what `values` held. The items borrow from it and from `function`. Takes any words: a
 * value that lacks some is NSP_VALUE_UNKNOWN. A function with no signature has no values. */
void nsp_values_decode(struct nsp_values *values, const struct nsp_trace_function *function,
                       bool result, const uint64_t *words, size_t count);

void nsp_values_deinit(struct nsp_values *values);
