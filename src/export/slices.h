/* The timeline as trace viewers draw it: slices that begin and end on the rows of threads. The
 * perfetto and chrome formats are two encodings of this. */
#pragma once

#include "export/export.h"
#include "export/labels.h"
#include "query/parallel/arrows.h"

/* Perfetto drops a slice past depth 255, or 512 in later versions, and gives its end to another. So
 * a thread has a row for each so many levels. */
enum {
    NSP_LEVELS_PER_ROW = 250
};

enum nsp_category {
    NSP_CATEGORY_CALL, /* Most slices, so it goes unwritten. */
    NSP_CATEGORY_COUNTED,
    NSP_CATEGORY_PROBE,
    NSP_CATEGORY_RESUMED,
    NSP_CATEGORY_SCHEDULING,
    NSP_CATEGORIES
};

extern const char *const nsp_category_names[NSP_CATEGORIES];

/* Only as much is set as has happened: `start_ns` and the arguments for a beginning, `end_ns` and
 * the duration for an end. */
struct nsp_slice {
    uint64_t start_ns, end_ns;
    uint32_t row; /* Of its thread, from 0. */
    uint32_t label;
    enum nsp_category category;
    struct nsp_arrow_end arrow; /* Of a beginning. */
    bool has_duration;
    uint64_t duration_ns;
    const struct nsp_value *arguments, *facts;
    size_t argument_count, fact_count;
};

/* Threads come one after another. Each row is added before its first slice, in rising order, so
 * row 0 starts a thread. */
struct nsp_slice_encoder {
    void (*add_row)(void *state, const struct nsp_thread_row *thread, uint32_t row);
    void (*begin)(void *state, const struct nsp_slice *slice);
    void (*end)(void *state, const struct nsp_slice *slice);
    void (*whole)(void *state, const struct nsp_slice *slice); /* With nothing inside. */
};

/* `output` is where the encoder writes, and is watched for errors and for its size. */
struct nsp_error *nsp_slices_encode(const struct nsp_export *export,
                                    const struct nsp_slice_encoder *encoder, void *state,
                                    const struct nsp_output *output);

/* As nsp_export_notices, and one more that says how to read a slice. */
struct nsp_notices nsp_slices_notices(const struct nsp_export *export);
