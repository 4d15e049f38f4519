/* The functions of a program, and what recording would do with each. Nothing is run or stopped: the
 * files are analysed and planned as `record` would, and the plans are not applied. */
#pragma once

#include <sys/types.h>

#include "record/record.h"

struct nsp_inspected_function {
    const char *mangled_name, *name, *typed_name;
    const char *file; /* NULL if it is unknown. */
    uint32_t line;
    uint32_t blocks;
    uint64_t address;   /* At link time. */
    uint64_t size;      /* With its out-of-line parts. */
    const char *reason; /* Why it cannot be instrumented, or NULL. */
    bool counted;       /* It would be counted, and not timed. */
    uint32_t index;     /* Private. */
};

struct nsp_inspected_module {
    const char *path, *build_id;
    bool shared;    /* It is a library. */
    bool is_loaded; /* In a process, where `bias` is added to its addresses. */
    uint64_t bias;
    struct NSP_VECTOR(struct nsp_inspected_function) functions; /* Those selected, by address. */
    struct nsp_module_details *details;                         /* Private. */
};

/* Everything in it dies with it. Not thread-safe. */
struct nsp_inspection {
    struct NSP_VECTOR(struct nsp_inspected_module) modules; /* The program comes first. */
    const struct nsp_strings
        *notes;                  /* What `record` would say, such as that a glob is unmatched. */
    struct nsp_session *session; /* Private. */
};

/* `options` selects functions and libraries as it does for nsp_record. It must outlive *out, and
 * its `tell` may be NULL. A file's libraries are those that the system's loader finds for it. */
struct nsp_error *nsp_inspect_file(const char *path, struct nsp_record_options *options,
                                   struct nsp_inspection **out);
struct nsp_error *nsp_inspect_process(pid_t pid, struct nsp_record_options *options,
                                      struct nsp_inspection **out);

/* Accepts NULL. */
void nsp_inspection_destroy(struct nsp_inspection *inspection);
