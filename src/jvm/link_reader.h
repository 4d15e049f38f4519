/* The recorder's end of the link with the agent. With no agent, each call finds nothing. */
#pragma once

#include "jvm/link.h"
#include "jvm/tables.h"

struct nsp_jvm_link_reader {
    int memory;       /* Borrowed. */
    uint64_t address; /* Of the link, or 0. */
    struct NSP_VECTOR(struct nsp_jvm_stub) stubs;
    uint64_t newest_stub; /* Of those. */
};

/* Sets `unwound_ns`. False if there is no agent to tell. */
bool nsp_jvm_link_tell(const struct nsp_jvm_link_reader *reader, uint64_t ns);

/* Of the smallest stub that holds `address`, or NULL. Valid until the next call. */
const char *nsp_jvm_link_stub_name(struct nsp_jvm_link_reader *reader, uint64_t address);

void nsp_jvm_link_reader_deinit(struct nsp_jvm_link_reader *reader);
