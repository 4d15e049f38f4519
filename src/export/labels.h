/* The names that exports give to functions, threads and processes. All are harmless text, so they
 * are valid UTF-8 on one line, and read the same in every format. */
#pragma once

#include "query/trace.h"
#include "text/output.h"

/* A label numbers anything that has a row or a slice. Protobuf formats keep 0 for none. */
enum {
    NSP_LABEL_BLOCKED = 1,
    NSP_LABEL_PREEMPTED,
    NSP_LABEL_MIGRATED,
    NSP_LABEL_RARE_CALLS,
    NSP_LABEL_FIRST_FUNCTION,
};

static inline uint32_t nsp_label_of_function(uint32_t function)
{
    return function == NSP_FOLDED ? NSP_LABEL_RARE_CALLS : function + NSP_LABEL_FIRST_FUNCTION;
}

static inline uint32_t nsp_label_of_event(const struct nsp_trace_event *event)
{
    if (event->span)
        return nsp_label_of_function(event->span->function);
    return event->kind == NSP_BLOCKED     ? NSP_LABEL_BLOCKED
           : event->kind == NSP_PREEMPTED ? NSP_LABEL_PREEMPTED
                                          : NSP_LABEL_MIGRATED;
}

/* One more than the greatest. */
size_t nsp_label_count(const struct nsp_trace *trace);

/* NULL if the label is not a function's. */
const struct nsp_trace_function *nsp_label_function(const struct nsp_trace *trace, uint32_t label);

/* The caller frees it. */
char *nsp_label_name(struct nsp_trace *trace, uint32_t label);

/* The same, as a frame of a folded stack. */
char *nsp_folded_name(struct nsp_trace *trace, uint32_t label);

/* Harmless `text` in double quotes, with `escape` before each quote and each `escape` in it. The
 * caller frees it. */
char *nsp_quote(const char *text, char escape);

/* Text that is prepared once and written many times. A zeroed one is not prepared yet. */
struct nsp_snippet {
    char *text;
    size_t size;
};

/* Takes over `text`, and frees what was there. */
void nsp_snippet_set(struct nsp_snippet *snippet, char *text);

static inline void nsp_output_snippet(struct nsp_output *output, const struct nsp_snippet *snippet)
{
    nsp_output_bytes(output, snippet->text, snippet->size);
}

struct nsp_snippets NSP_VECTOR(struct nsp_snippet);

/* An unprepared snippet for each label. */
struct nsp_snippets nsp_snippets_for_labels(const struct nsp_trace *trace);
void nsp_snippets_release(struct nsp_snippets *snippets);

/* Maps each pid to its name: that of its last main thread, or else of its first thread. The names
 * are for nsp_map_free_values. */
struct nsp_map nsp_process_names(const struct nsp_trace *trace);
