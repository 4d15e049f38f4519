/* The names and lines of a running JVM's methods, each read when it is first asked for. */
#pragma once

#include "jvm/checks.h"
#include "jvm/layout.h"

struct nsp_jvm_line {
    uint32_t bytecode, line; /* The index of the line's first bytecode. */
};

struct nsp_jvm_method {
    char *name;
    char *file; /* NULL if its class does not say. */
    struct nsp_range bytecodes;
    struct NSP_VECTOR(struct nsp_jvm_line) lines; /* In no order. */
    uint32_t first_line;
    /* These tell it from a later method at the same address. */
    uint64_t address, constant_part, holder, holder_name;
    struct nsp_jvm_checks checks;
    uint64_t doubtful_in; /* A round whose samples may be of the method that was here before. */
    bool is_gone;
};

/* A zeroed one is empty. It owns every method that it has given out, gone or not. */
struct nsp_jvm_methods {
    struct nsp_map by_address;
    struct NSP_VECTOR(struct nsp_jvm_method *) all;
};

/* `address` is that of a `Method`, or else the result is NULL. */
struct nsp_jvm_method *nsp_jvm_method_at(struct nsp_jvm_methods *methods,
                                         const struct nsp_jvm_layout *layout, uint64_t address,
                                         uint64_t round);

/* The first line for a negative index, which stands for the method's entry; 0 if it has none. */
uint32_t nsp_jvm_method_line(const struct nsp_jvm_method *method, int32_t bytecode);

void nsp_jvm_methods_deinit(struct nsp_jvm_methods *methods);
