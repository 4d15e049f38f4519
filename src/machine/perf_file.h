/* The perf.data container, as a file or as `perf record -o -` writes it: its events, its header and
 * its records. It knows nothing of what was recorded. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/vector.h"

/* The records that perf adds to the kernel's. */
enum {
    NSP_PERF_ATTR = 64,
    NSP_PERF_TRACING_DATA = 66,
    NSP_PERF_BUILD_ID = 67,
    NSP_PERF_AUXTRACE_INFO = 70,
    NSP_PERF_AUXTRACE = 71,
    NSP_PERF_TIME_CONV = 79,
    NSP_PERF_FEATURE = 80,
    NSP_PERF_COMPRESSED = 81,
    NSP_PERF_COMPRESSED2 = 83,
};

#define NSP_PERF_NONE UINT32_MAX /* In place of a process, a thread or a CPU. */

struct nsp_perf_record {
    uint32_t type;
    uint16_t misc;
    struct nsp_reader body;    /* Without the header and the trailer. */
    struct nsp_reader payload; /* Follows the record, outside its size. Short in a cut-off file. */
    /* From the trailer, which the kernel's records other than samples have. */
    uint32_t pid, tid, cpu;
    uint64_t ns; /* 0 if it is not known. */
};

struct nsp_perf_build_id {
    char hex[41];
};

/* Borrows the file's bytes. A piped file's header comes in records, so it is whole only once they
 * have been read. */
struct nsp_perf_file {
    struct NSP_VECTOR(struct perf_event_attr) events;
    const char *cpuid, *kernel_release;                   /* "" if they are not known. */
    struct NSP_VECTOR(const char *) command, event_names; /* The second may lack the last. */
    const char *damage; /* Why the records stopped early, or NULL. */
    size_t damage_offset;

    struct nsp_reader records;
    bool has_whole_header; /* So that records which are read again add nothing to it. */
    struct nsp_map event_of_id, build_id_of_path; /* Indexes, plus 1. */
    struct NSP_VECTOR(struct nsp_perf_build_id) build_ids;
};

bool nsp_is_perf_file(struct nsp_reader contents);

/* `file` is zeroed, and needs nsp_perf_file_deinit after an error too. */
struct nsp_error *nsp_perf_file_init(struct nsp_perf_file *file, struct nsp_reader contents);
void nsp_perf_file_deinit(struct nsp_perf_file *file);

/* False at the end, and at damage. */
bool nsp_perf_file_next(struct nsp_perf_file *file, struct nsp_perf_record *record);

/* For one of the kernel's records that did not come from nsp_perf_file_next. */
void nsp_perf_file_read_trailer(const struct nsp_perf_file *file, struct nsp_perf_record *record);

/* The file must have an event. */
const struct perf_event_attr *nsp_perf_file_event_of_sample(const struct nsp_perf_file *file,
                                                            struct nsp_reader body);

/* For a file that has some. The caller frees it. */
char *nsp_perf_file_describe_damage(const struct nsp_perf_file *file);

/* Of the binary at `path`; "" if the file does not say. */
const char *nsp_perf_file_build_id(const struct nsp_perf_file *file, const char *path);

/* The first 20 bytes at most. */
struct nsp_perf_build_id nsp_perf_build_id_of(const uint8_t *bytes, size_t size);

/* The next of some bare records, of which only the type, `misc` and body are filled in. False at
 * the end; `records` has then failed if a record was damaged. */
bool nsp_perf_read_record(struct nsp_reader *records, struct nsp_perf_record *record);
