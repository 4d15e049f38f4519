/* The texts that adapters send in pieces, and the spans that are named by them. Needs the lock. */
#pragma once

#include "record/session.h"

/* A zeroed one is empty. */
struct nsp_adapter_texts {
    struct nsp_map texts;     /* From a key to its struct nsp_bytes. */
    struct nsp_map functions; /* From a hash of a key and a site, to a function's number plus 1. */
    struct nsp_map told;      /* The hashes of the notes that have been passed on. */
    uint32_t device_module;   /* Its number in the trace plus 1, or 0. */
    size_t size;              /* Of all texts. */
};

void nsp_adapter_texts_deinit(struct nsp_adapter_texts *texts);

/* The words of an NSP_TELLS_TEXT. */
void nsp_adapter_texts_add(struct nsp_adapter_texts *texts, const struct nsp_rt_record *words,
                           size_t count);

/* NULL unless all of it has come. */
const char *nsp_adapter_text(const struct nsp_adapter_texts *texts, uint64_t key);

/* The trace's number for the spans that the site `id` names by that text. Its first `skipped` words
 * are no arguments. */
uint32_t nsp_adapter_texts_name(struct nsp_adapter_texts *texts, struct nsp_session *session,
                                uint32_t id, uint64_t key, size_t skipped);
