/* Buffered output for views and exports of millions of rows, where stdio's formatting and locking
 * would take most of the time. Write errors stay in the stream. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/memory.h"

enum {
    NSP_OUTPUT_SIZE = 1 << 16,
    NSP_MOST_DIGITS = 20,
};

/* Start with `{.stream = stream}`, and flush at the end. */
struct nsp_output {
    FILE *stream;
    uint64_t flushed; /* Bytes. */
    size_t used;
    char buffer[NSP_OUTPUT_SIZE];
};

void nsp_output_flush(struct nsp_output *output);

/* Where up to `size` bytes, at most NSP_OUTPUT_SIZE, may be written before nsp_output_commit. */
static inline char *nsp_output_reserve(struct nsp_output *output, size_t size)
{
    if (NSP_UNLIKELY(NSP_OUTPUT_SIZE - output->used < size))
        nsp_output_flush(output);
    return output->buffer + output->used;
}

static inline void nsp_output_commit(struct nsp_output *output, const char *end)
{
    output->used = (size_t)(end - output->buffer);
}

/* The slow path of nsp_output_bytes. */
void nsp_output_spill(struct nsp_output *output, const void *data, size_t size);

static inline void nsp_output_bytes(struct nsp_output *output, const void *data, size_t size)
{
    if (NSP_UNLIKELY(NSP_OUTPUT_SIZE - output->used < size)) {
        nsp_output_spill(output, data, size);
        return;
    }
    memcpy(output->buffer + output->used, data, size);
    output->used += size;
}

static inline void nsp_output_text(struct nsp_output *output, const char *text)
{
    nsp_output_bytes(output, text, strlen(text));
}

/* "00" to "99". */
extern const char nsp_digit_pairs[201];
extern const uint64_t nsp_powers_of_ten[NSP_MOST_DIGITS];

/* The last `count` digits of `value`, with leading zeros. Returns their end. */
static inline char *nsp_write_digits(char *at, uint64_t value, size_t count)
{
    size_t left = count;
    for (; left > 1; left -= 2, value /= 100)
        memcpy(at + left - 2, nsp_digit_pairs + value % 100 * 2, 2);
    if (left)
        *at = (char)('0' + value % 10);
    return at + count;
}

static inline size_t nsp_digit_count(uint64_t value)
{
    size_t guess = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233/4096: log10(2) */
    return guess + ((value | 1) >= nsp_powers_of_ten[guess]);
}

/* At most NSP_MOST_DIGITS, and no NUL. Returns their end. */
static inline char *nsp_write_integer(char *at, uint64_t value)
{
    return nsp_write_digits(at, value, nsp_digit_count(value));
}

static inline void nsp_output_integer(struct nsp_output *output, uint64_t value)
{
    nsp_output_commit(output,
                      nsp_write_integer(nsp_output_reserve(output, NSP_MOST_DIGITS), value));
}
