/* The frames of the kernel's addresses. */
#pragma once

#include "record/sampling/resolver.h"

#define NSP_KERNEL_SYMBOLS "/proc/kallsyms"

/* Whether this user sees the addresses in the running kernel's symbols. */
bool nsp_kernel_has_names(void);

/* A zeroed one with options is empty. */
struct nsp_kernel_frames {
    const struct nsp_resolver_options *options;
    struct nsp_map frames; /* By address. */
    struct NSP_VECTOR(uint64_t) unnamed;
    char *text; /* Of the symbols, or NULL if they are unread. */
    struct NSP_VECTOR(struct nsp_kernel_symbol) symbols;
};

uint32_t nsp_kernel_frame(struct nsp_kernel_frames *kernel, uint64_t address);

/* Describes those that are new. */
void nsp_kernel_frames_name(struct nsp_kernel_frames *kernel);

void nsp_kernel_frames_deinit(struct nsp_kernel_frames *kernel);
