#include "analysis/histogram.h"

#include <emmintrin.h>

#define GROUP 16U /* Windows start and end on multiples of this, the size of a vector. */
#define MAX_FEW 2
#define SLIGHT_SCALING 0.005 /* It leaves the middle of each bucket inside that bucket. */

/* The buckets of a histogram that are in use, in order. */
struct listing {
    uint64_t samples, min, max;
    size_t count;
    uint16_t buckets[NSP_BUCKETS];
    uint64_t counts[NSP_BUCKETS];
};

static uint64_t counter_at(const struct nsp_histogram *histogram, size_t at)
{
    uint64_t count = 0;
    for (size_t plane = 0; plane < histogram->planes; plane++)
        count |= (uint64_t)histogram->counters[plane * histogram->length + at] << 8 * plane;
    return count;
}

static void list_bucket(struct listing *listing, unsigned bucket, uint64_t count)
{
    listing->buckets[listing->count] = (uint16_t)bucket;
    listing->counts[listing->count++] = count;
    listing->samples += count;
}

static void start_listing(struct listing *listing, uint64_t min, uint64_t max, uint64_t few)
{
    listing->samples = few;
    listing->count = 0;
    listing->min = min;
    listing->max = max;
}

/* A histogram of few samples lists no buckets. */
static void list(const struct nsp_histogram *histogram, struct listing *listing)
{
    start_listing(listing, histogram->min, histogram->max, histogram->few);
    for (unsigned group = 0; group < histogram->length; group += GROUP) {
        __m128i any = _mm_setzero_si128();
        for (size_t plane = 0; plane < histogram->planes; plane++)
            any |= _mm_loadu_si128(
                (const __m128i *)(histogram->counters + plane * histogram->length + group));
        unsigned used =
            0xffff ^ (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(any, _mm_setzero_si128()));
        for (; used; used &= used - 1) {
            unsigned at = group + (unsigned)__builtin_ctz(used);
            list_bucket(listing, histogram->low + at, counter_at(histogram, at));
        }
    }
    if (!listing->count)
        return;
    unsigned first = listing->buckets[0], last = listing->buckets[listing->count - 1];
    if (first < NSP_EXACT_BUCKETS)
        listing->min = first;
    if (last < NSP_EXACT_BUCKETS)
        listing->max = last;
}

static void reshape(struct nsp_histogram *histogram, unsigned low, unsigned end, unsigned planes,
                    size_t *memory)
{
    size_t length = end - low;
    uint8_t *counters = nsp_alloc(planes, length);
    for (size_t plane = 0; plane < histogram->planes; plane++)
        memcpy(counters + plane * length + (histogram->low - low),
               histogram->counters + plane * histogram->length, histogram->length);
    *memory += planes * length - nsp_histogram_memory(histogram);
    free(histogram->counters);
    histogram->counters = counters;
    histogram->low = (uint16_t)low;
    histogram->length = (uint16_t)length;
    histogram->planes = (uint8_t)planes;
}

/* The bucket must be in the window. */
static void count_in(struct nsp_histogram *histogram, unsigned bucket, uint64_t count,
                     size_t *memory)
{
    size_t at = bucket - histogram->low;
    for (unsigned plane = 0; count && plane < sizeof count; plane++) {
        if (plane == histogram->planes)
            reshape(histogram, histogram->low, histogram->low + histogram->length, plane + 1,
                    memory);
        uint8_t *counter = &histogram->counters[(size_t)plane * histogram->length + at];
        unsigned sum = *counter + (unsigned)(count & UINT8_MAX);
        *counter = (uint8_t)sum;
        count = (count >> 8) + (sum >> 8);
    }
}

static void extend_range(struct nsp_histogram *histogram, uint64_t min, uint64_t max)
{
    bool empty = nsp_histogram_is_empty(histogram);
    histogram->min = empty ? min : NSP_MIN(histogram->min, min);
    histogram->max = empty ? max : NSP_MAX(histogram->max, max);
}

/* Gives the histogram counters for its own range and for the one from `min` to `max`. */
static void cover(struct nsp_histogram *histogram, uint64_t min, uint64_t max, size_t *memory)
{
    uint64_t few[MAX_FEW] = {histogram->min, histogram->max};
    extend_range(histogram, min, max);
    unsigned low = nsp_histogram_bucket(histogram->min) & -GROUP;
    unsigned end = (nsp_histogram_bucket(histogram->max) + GROUP) & -GROUP;
    if (end - low != histogram->length)
        reshape(histogram, low, end, NSP_MAX(histogram->planes, 1U), memory);
    for (size_t i = 0; i < MAX_FEW && i < histogram->few; i++)
        count_in(histogram, nsp_histogram_bucket(few[i]), 1, memory);
    histogram->few = 0;
}

void nsp_histogram_insert(struct nsp_histogram *histogram, uint64_t value, size_t *memory)
{
    if (!histogram->length && histogram->few < MAX_FEW) {
        extend_range(histogram, value, value);
        histogram->few++;
        return;
    }
    cover(histogram, value, value, memory);
    count_in(histogram, nsp_histogram_bucket(value), 1, memory);
}

static void add_listing(struct nsp_histogram *histogram, const struct listing *listing,
                        size_t *memory)
{
    if (!listing->count) {
        if (listing->samples > 0)
            nsp_histogram_add(histogram, listing->min, memory);
        if (listing->samples > 1)
            nsp_histogram_add(histogram, listing->max, memory);
        return;
    }
    cover(histogram, listing->min, listing->max, memory);
    for (size_t i = 0; i < listing->count; i++)
        count_in(histogram, listing->buckets[i], listing->counts[i], memory);
}

void nsp_histogram_merge(struct nsp_histogram *into, const struct nsp_histogram *from,
                         size_t *memory)
{
    struct listing listing;
    list(from, &listing);
    add_listing(into, &listing, memory);
}

static double middle_of(unsigned bucket)
{
    unsigned shift = NSP_MAX(bucket >> 5, 1U) - 1;
    uint64_t first = (uint64_t)(bucket - (shift << 5)) << shift;
    return (double)first + (double)((UINT64_C(1) << shift) - 1) / 2;
}

static uint64_t rounded(double value)
{
    return value < 0x1p63 ? (uint64_t)(int64_t)(value + 0.5) : INT64_MAX;
}

void nsp_histogram_merge_scaled(struct nsp_histogram *into, const struct nsp_histogram *from,
                                double scale, size_t *memory)
{
    struct listing listing;
    list(from, &listing);
    listing.min = rounded((double)listing.min * scale);
    listing.max = rounded((double)listing.max * scale);
    unsigned low = nsp_histogram_bucket(listing.min), high = nsp_histogram_bucket(listing.max);
    bool keeps_buckets = scale > 1 - SLIGHT_SCALING && scale < 1 + SLIGHT_SCALING;
    for (size_t i = 0; i < listing.count; i++) {
        unsigned bucket = listing.buckets[i];
        if (!keeps_buckets)
            bucket = nsp_histogram_bucket(rounded(middle_of(bucket) * scale));
        listing.buckets[i] = (uint16_t)NSP_MIN(NSP_MAX(bucket, low), high);
    }
    add_listing(into, &listing, memory);
}

void nsp_histogram_percentiles(const struct nsp_histogram *histogram, const unsigned *percents,
                               double *values, size_t count)
{
    struct listing listing;
    list(histogram, &listing);
    double min = (double)listing.min, max = (double)listing.max;
    uint64_t below = 0;
    for (size_t i = 0, at = 0; i < count; i++) {
        uint64_t rank = (uint64_t)(((unsigned __int128)listing.samples * percents[i] + 99) / 100);
        while (at < listing.count && below + listing.counts[at] < rank)
            below += listing.counts[at++];
        if (rank <= 1)
            values[i] = min;
        else if (rank >= listing.samples || at == listing.count)
            values[i] = max;
        else
            values[i] = NSP_MIN(NSP_MAX(middle_of(listing.buckets[at]), min), max);
    }
}

static void add_to_bins(struct nsp_bins *bins, unsigned fineness, double value, uint64_t count)
{
    uint64_t whole = value < 0x1p63 ? (uint64_t)value : INT64_MAX;
    unsigned octave = 63 ^ (unsigned)__builtin_clzll(whole | 1);
    uint64_t width = UINT64_C(1) << (octave - NSP_MIN(octave, fineness)), first = whole & -width;
    if (!bins->count || NSP_LAST(bins).first != first)
        NSP_PUSH(bins, {.first = first, .end = first + width});
    NSP_LAST(bins).count += count;
    NSP_LAST(bins).sum += value * (double)count;
}

struct nsp_bins nsp_histogram_bins(const struct nsp_histogram *histogram, unsigned fineness)
{
    struct listing listing;
    list(histogram, &listing);
    double min = (double)listing.min, max = (double)listing.max;
    struct nsp_bins bins = {0};
    for (size_t i = 0; !listing.count && i < listing.samples; i++)
        add_to_bins(&bins, fineness, i ? max : min, 1);
    for (size_t i = 0; i < listing.count; i++)
        add_to_bins(&bins, fineness, NSP_MIN(NSP_MAX(middle_of(listing.buckets[i]), min), max),
                    listing.counts[i]);
    return bins;
}

struct nsp_bins nsp_histogram_outline(const struct nsp_histogram *histogram, size_t most)
{
    for (unsigned fineness = NSP_FINEST_BINS;; fineness--) {
        struct nsp_bins bins = nsp_histogram_bins(histogram, fineness);
        if (bins.count <= most || !fineness)
            return bins;
        NSP_RELEASE(&bins);
    }
}

void nsp_histogram_encode(const struct nsp_histogram *histogram, struct nsp_bytes *out)
{
    struct listing listing;
    list(histogram, &listing);
    nsp_put_uleb(out, listing.samples);
    if (listing.samples > 0)
        nsp_put_uleb(out, listing.min);
    if (listing.samples > 1)
        nsp_put_uleb(out, listing.max - listing.min);
    unsigned next = nsp_histogram_bucket(listing.min);
    for (size_t i = 0; i < listing.count; i++) {
        nsp_put_uleb(out, listing.buckets[i] - next);
        nsp_put_uleb(out, listing.counts[i]);
        next = listing.buckets[i] + 1U;
    }
}

static bool decode_listing(struct nsp_reader *reader, struct listing *listing)
{
    uint64_t samples = nsp_read_uleb(reader);
    uint64_t min = samples > 0 ? nsp_read_uleb(reader) : 0;
    uint64_t max = samples > 1 ? min + nsp_read_uleb(reader) : min;
    if (max < min)
        return false;
    start_listing(listing, min, max, samples <= MAX_FEW ? samples : 0);
    unsigned next = nsp_histogram_bucket(min), end = nsp_histogram_bucket(max) + 1;
    while (listing->samples < samples) {
        uint64_t skipped = nsp_read_uleb(reader);
        uint64_t count = nsp_read_uleb(reader);
        if (skipped >= end - next || !count || count > samples - listing->samples)
            return false;
        next += (unsigned)skipped;
        list_bucket(listing, next++, count);
    }
    return !reader->failed;
}

void nsp_histogram_decode(struct nsp_histogram *into, struct nsp_reader *reader, size_t *memory)
{
    struct listing listing;
    if (decode_listing(reader, &listing))
        add_listing(into, &listing, memory);
    else
        reader->failed = true;
}

void nsp_histogram_deinit(struct nsp_histogram *histogram)
{
    free(histogram->counters);
    *histogram = (struct nsp_histogram){0};
}
