/* The sampled addresses of ELF files, each with its frame and its unwind rule. native_names.c
 * describes those frames. */
#pragma once

#include "binary/code_owners.h"
#include "record/sampling/resolver.h"
#include "unwind/table.h"

/* A site has the unwind rule of its address. Its kind says where its frame is. */
enum nsp_site_kind {
    NSP_SITE_EXACT,
    NSP_SITE_SKIDDED, /* At the instruction that was in progress before an interrupt there. */
    /* In a file without lines, at the start of its function. No view tells a function's calls apart
     * there, and their frames would be a sixth of a large program's trace. */
    NSP_SITE_CALLER,
};

static inline uint64_t nsp_site_key(uint64_t address, enum nsp_site_kind kind)
{
    return address ^ (uint64_t)kind << 62;
}

struct nsp_native_frame {
    uint64_t address; /* As linked. */
    uint32_t number;  /* The writer's. */
};

struct nsp_native_site {
    struct nsp_unwind_rule rule;
    uint32_t frame;   /* 0 if the address is in no ELF file. */
    uint64_t address; /* As linked. */
    struct nsp_native_file *file;
    uint32_t function;    /* Numbers the unwind rules that it lies in, from 1. */
    uint32_t last_callee; /* The function that it was last seen to call, or 0. */
};

struct nsp_native_file {
    struct nsp_binary *binary;
    uint32_t module;
    uint32_t unknown_frame;           /* For code of it that nothing names, or 0. */
    struct nsp_unwind_table *table;   /* NULL if it is no ELF file that can be read. */
    struct nsp_map sites;             /* Owned, by nsp_site_key. */
    struct nsp_native_site elsewhere; /* Stands for all its addresses that have no site. */
    struct nsp_map frames;            /* Their numbers, by their addresses. */
    struct NSP_VECTOR(struct nsp_native_frame) found;
    struct nsp_map functions; /* Their numbers, by their starts. */
    struct nsp_map callees;   /* From a return address to what call_sites.c has found of it. */
    struct nsp_map skids;     /* From a function's range to its nsp_skid_lengths. */
    size_t named;             /* The first so many of `found`. */
    struct nsp_map codes;     /* The writer's, by their starts. */
    struct nsp_code_owners *owners; /* NULL until they are first needed. */
    bool has_lines;
};

/* A zeroed one with options is empty. */
struct nsp_native_code {
    const struct nsp_resolver_options *options;
    struct NSP_VECTOR(struct nsp_native_file *) files; /* By their binaries' numbers, or NULL. */
    uint32_t function_count;
    struct nsp_map calls; /* Those that were seen, by their sites and their callees. */
};

struct nsp_native_site *nsp_native_code_find(struct nsp_native_code *code, struct nsp_space *space,
                                             uint64_t address, enum nsp_site_kind kind);

/* NULL if no code is mapped there. */
static inline struct nsp_native_site *nsp_native_site_of(struct nsp_native_code *code,
                                                         struct nsp_space *space, uint64_t address,
                                                         enum nsp_site_kind kind)
{
    struct nsp_native_site *site = nsp_map_get_pointer(&space->cache, nsp_site_key(address, kind));
    return NSP_LIKELY(site) ? site : nsp_native_code_find(code, space, address, kind);
}

static inline struct nsp_native_site *nsp_native_site_at(struct nsp_native_code *code,
                                                         struct nsp_space *space, uint64_t address)
{
    return nsp_native_site_of(code, space, address, NSP_SITE_EXACT);
}

/* The file's bytes from `address` on, in a process; empty if it is in no ELF file. */
struct nsp_reader nsp_native_code_bytes(struct nsp_native_code *code, struct nsp_space *space,
                                        uint64_t address);

/* For a site with no frame, if nothing else knows it. */
uint32_t nsp_native_unknown_frame(struct nsp_native_code *code, const struct nsp_native_site *site);

/* Reads them at the first call, without the lock. The file must be readable. */
struct nsp_code_owners *nsp_native_file_owners(struct nsp_native_code *code,
                                               struct nsp_native_file *file);

void nsp_native_code_deinit(struct nsp_native_code *code);

/* native_names.c */

/* Gives the new frames their functions. */
void nsp_native_code_name_functions(struct nsp_native_code *code);

/* Gives every frame its lines and inlining, and the trace the hottest functions' bytes. Which
 * those are is known only once all other frames are described, which `before_code` is to do. */
void nsp_native_code_name_fully(struct nsp_native_code *code, void (*before_code)(void *context),
                                void *context);
