/* Turns raw samples from any source into named stacks, and hands them to the writer. Not
 * thread-safe. */
#pragma once

#include "analysis/recording/recording_samples.h"
#include "record/sampling/code_source.h"
#include "record/sampling/writer_lock.h"

struct nsp_resolver;

/* It borrows all of these. */
struct nsp_resolver_options {
    struct nsp_recording *recording;
    struct nsp_sample_writer *writer;
    struct nsp_machine *machine;
    const char *kernel_symbols; /* A file like /proc/kallsyms, or NULL. */
    bool is_live; /* The processes are running, so a stack can be read beyond its copy. */
    struct nsp_writer_lock lock;
    bool has_exact_addresses; /* Of the instructions that caused the samples. */
};

/* Whether a mapping with this path, as the kernel's records have it, is of no file. */
static inline bool nsp_is_anonymous_path(const char *path)
{
    return !*path || nsp_starts_with(path, "//");
}

struct nsp_resolver *nsp_resolver_create(const struct nsp_resolver_options *options);

/* They are asked in the order added. */
void nsp_resolver_add_source(struct nsp_resolver *resolver, struct nsp_code_source source);

/* Applies it to the machine, and tells the sources. Changes and samples come in time order. */
void nsp_resolver_change(struct nsp_resolver *resolver, const struct nsp_change *change);

/* Of `sample`, it takes `step`, `weight_ns` and `off_cpu`. With no registers to unwind from, the
 * stack is the kernel's chain of frame pointers, or the instruction alone. */
void nsp_resolver_add(struct nsp_resolver *resolver, const struct nsp_raw_sample *raw,
                      struct nsp_sample sample);

/* Only fills in the sample's thread and stack, whose frames last until the next call. */
void nsp_resolver_unwind(struct nsp_resolver *resolver, const struct nsp_raw_sample *raw,
                         struct nsp_sample *sample);

/* The writer's number for it. */
uint32_t nsp_resolver_thread(struct nsp_resolver *resolver, uint32_t pid, uint32_t tid);

/* Comes before each batch of changes and samples. All from before `ns` have been added. */
void nsp_resolver_catch_up(struct nsp_resolver *resolver, uint64_t ns);

/* Gives the frames so far their functions' names, for a trace that may never be finished. */
void nsp_resolver_name_functions(struct nsp_resolver *resolver);

/* Adds lines, inlining and hot code, finishes the sources, and frees the resolver. */
void nsp_resolver_finish(struct nsp_resolver *resolver);
