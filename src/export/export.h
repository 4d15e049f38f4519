/* Writes a trace in the formats of other tools. */
#pragma once

#include <stdio.h>

#include "query/transactions/txn_reader.h"

/* What a browser usually lets Perfetto's UI have. */
#define NSP_VIEWER_MEMORY (UINT64_C(2) << 30)

enum {
    NSP_USUAL_GRAPH_NODES = 50
};

/* Borrows all of it. */
struct nsp_export {
    struct nsp_trace *trace; /* Opened with the format's needs. */
    enum nsp_times times;
    FILE *stream; /* Write errors stay in it, and end the export early. */

    bool weigh_calls;       /* For folded: calls in place of self time. */
    uint64_t most_nodes;    /* For dot; 0 for all. */
    uint64_t viewer_memory; /* For perfetto and chrome: `warn` before this is outgrown, unless 0. */
    struct nsp_txn_query *query; /* For transactions. */
    void (*warn)(void *context, const char *message);
    void (*remark)(void *context, const char *message); /* For transactions, at the end. */
    void *context;
};

/* A further file of an export, which goes beside the first. */
struct nsp_export_companion {
    const char *extension;
    void (*write)(const struct nsp_export *export);
};

struct nsp_export_format {
    const char *name;
    const char *extensions[4]; /* With their dots; ends with NULL. */
    unsigned needs;            /* NSP_NEED flags. */
    bool binary;
    bool holds_notices;
    bool needs_calls; /* It has only the times of events, and no form for samples. */
    struct nsp_error *(*write)(const struct nsp_export *export);
    struct nsp_export_companion companions[2];
    /* In place of `write`, for a format whose library makes its own files in `folder`. */
    struct nsp_error *(*write_archive)(const struct nsp_export *export, const char *folder,
                                       const char *name);
};

extern const struct nsp_export_format nsp_export_perfetto, nsp_export_chrome, nsp_export_csv,
    nsp_export_pprof, nsp_export_folded, nsp_export_svg, nsp_export_dot, nsp_export_otf2,
    nsp_export_paraver;

/* A variant of CSV, which has no name or extension of its own. It tells its own remarks. */
extern const struct nsp_export_format nsp_export_transactions;

/* Each is NULL if there is none. */
const struct nsp_export_format *nsp_export_format_named(const char *name);
const struct nsp_export_format *nsp_export_format_of_path(const char *path);

/* The length of `path` without the format's first extension. */
size_t nsp_export_stem_length(const struct nsp_export_format *format, const char *path);

/* The trace's notices as they stand, as harmless text. Reading the timeline may add one. */
struct nsp_notices nsp_export_notices(const struct nsp_export *export, bool whole);

/* The recorded command, as harmless text. The caller frees it. */
char *nsp_export_command(const struct nsp_export *export);

/* A quoted CSV cell that a spreadsheet takes for text. The caller frees it. */
char *nsp_export_csv_text(const char *text);

/* The cells from `pid` to `thread_name`, and `name` and `module`, each with its comma. The caller
 * frees them. `process_names` is from nsp_process_names. */
char *nsp_csv_thread_cells(const struct nsp_trace *trace, const struct nsp_map *process_names,
                           uint32_t number);
char *nsp_csv_name_cells(struct nsp_trace *trace, uint32_t label);
