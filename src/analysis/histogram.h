/* A mergeable histogram of durations. Values below 64 are exact; above, each octave has 32 buckets,
 * so a bucket's middle is within 1.6% of anything in it. The least and greatest are always exact.
 *
 * Functions that may allocate add the growth in bytes to `*memory`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/reader.h"

#define NSP_BUCKETS 1920
#define NSP_EXACT_BUCKETS 64

/* A zeroed one is empty. */
struct nsp_histogram {
    /* Counters for the `length` buckets from `low`, as `planes` rows of bytes: row N holds byte N
     * of each. Adding touches only the first row until it carries. */
    uint8_t *counters;
    uint16_t low, length;
    uint8_t planes;
    uint8_t few;       /* Until there are counters: 0, 1 or 2 samples, which are `min` and `max`. */
    uint64_t min, max; /* They may miss values in exact buckets, which the counters tell. */
};

static inline unsigned nsp_histogram_bucket(uint64_t value)
{
    unsigned shift = (unsigned)(63 ^ __builtin_clzll(value | 32)) - 5;
    return (shift << 5) + (unsigned)(value >> shift);
}

/* The slow path of nsp_histogram_add. */
void nsp_histogram_insert(struct nsp_histogram *histogram, uint64_t value, size_t *memory);

static inline void nsp_histogram_add(struct nsp_histogram *histogram, uint64_t value,
                                     size_t *memory)
{
    bool exact = value < NSP_EXACT_BUCKETS;
    unsigned at =
        (NSP_LIKELY(exact) ? (unsigned)value : nsp_histogram_bucket(value)) - histogram->low;
    if (NSP_UNLIKELY(at >= histogram->length || histogram->counters[at] == UINT8_MAX ||
                     (!exact && (value < histogram->min || value > histogram->max))))
        nsp_histogram_insert(histogram, value, memory);
    else
        histogram->counters[at]++;
}

static inline bool nsp_histogram_is_empty(const struct nsp_histogram *histogram)
{
    return !histogram->few && !histogram->length;
}

static inline size_t nsp_histogram_memory(const struct nsp_histogram *histogram)
{
    return (size_t)histogram->length * histogram->planes;
}

void nsp_histogram_merge(struct nsp_histogram *into, const struct nsp_histogram *from,
                         size_t *memory);

/* With each sample multiplied by `scale`, and rounded. */
void nsp_histogram_merge_scaled(struct nsp_histogram *into, const struct nsp_histogram *from,
                                double scale, size_t *memory);

/* Nearest-rank percentiles of a histogram that is not empty. `percents` must rise. */
void nsp_histogram_percentiles(const struct nsp_histogram *histogram, const unsigned *percents,
                               double *values, size_t count);

/* The samples from `first` up to, but not including, `end`. */
struct nsp_bin {
    uint64_t first, end, count;
    double sum; /* Within 1.6%. */
};

struct nsp_bins NSP_VECTOR(struct nsp_bin);

#define NSP_FINEST_BINS 5

/* The bins that have samples, in order, with 2^`fineness` to an octave. The caller releases them.
 */
struct nsp_bins nsp_histogram_bins(const struct nsp_histogram *histogram, unsigned fineness);

/* As fine as will make at most `most`, but no coarser than octaves. */
struct nsp_bins nsp_histogram_outline(const struct nsp_histogram *histogram, size_t most);

void nsp_histogram_encode(const struct nsp_histogram *histogram, struct nsp_bytes *out);

/* Merges an encoded histogram in. An invalid one fails the reader and changes nothing. */
void nsp_histogram_decode(struct nsp_histogram *into, struct nsp_reader *reader, size_t *memory);

/* Leaves it empty. */
void nsp_histogram_deinit(struct nsp_histogram *histogram);
