/* cmocka, with the headers it needs first, and what most unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

static inline void assert_ok(struct nsp_error *err)
{
    if (err)
        fail_msg("unexpected error: %s", err->message);
}

/* Consumes `err`. */
static inline void assert_error_says(struct nsp_error *err, const char *words)
{
    if (!err || !strstr(err->message, words))
        fail_msg("wanted an error with \"%s\", got: %s", words, err ? err->message : "success");
    nsp_error_destroy(err);
}

/* SplitMix64, so that property tests repeat from their seed. */
static inline uint64_t test_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}
