/* How libgomp's entry points are wrapped. They take only integers and pointers, and some have
 * gained arguments over the years. So a wrapper passes on as many words as any of its kind takes.
 */
#pragma once

#include "adapters/openmp/spans.h"

/* The statement `before` may change the first six arguments, `a` to `f`. */
#define GOMP_WRAP(name, before, after)                                                             \
    GOMP_WRAP_(name, before, after, (a, b, c, d, e, f), GOMP_WORDS_)

/* For those with up to `more` arguments on the stack, which is where a struct like `rest` lies. */
#define GOMP_WRAP_LONG(name, more, before, after)                                                  \
    struct rest_##name {                                                                           \
        long words[more];                                                                          \
    };                                                                                             \
    GOMP_WRAP_(name, before, after, (a, b, c, d, e, f, rest), GOMP_WORDS_, struct rest_##name rest)

#define GOMP_WORDS_ long a, long b, long c, long d, long e, long f
#define GOMP_WRAP_(name, before, after, arguments, ...)                                            \
    NSP_ORIGINAL(long(__VA_ARGS__), GOMP_##name);                                                  \
    NSP_WRAPPER(long, GOMP_##name, __VA_ARGS__)                                                    \
    {                                                                                              \
        before;                                                                                    \
        long result = nsp_original_GOMP_##name arguments;                                          \
        after;                                                                                     \
        return result;                                                                             \
    }

#define GOMP_WAIT(name, span) GOMP_WRAP(name, BEGIN_WAIT(span), END(span))
