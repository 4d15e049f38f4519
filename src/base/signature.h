/* A function's parameters and result, as far as showing their values needs: what src/binary/ reads
 * from DWARF, and what a trace keeps. */
#pragma once

#include "base/vector.h"

enum {
    NSP_MOST_PARAMETERS = 32,
    NSP_LONGEST_STRING = 64,
};

/* Traces hold these numbers. A value takes one word, or two if its size is over 8. */
enum nsp_type {
    NSP_TYPE_UNKNOWN,   /* Takes no word. */
    NSP_TYPE_AGGREGATE, /* A struct or the like. Takes no word. */
    NSP_TYPE_SIGNED,
    NSP_TYPE_UNSIGNED,
    NSP_TYPE_BOOL,
    NSP_TYPE_CHAR,
    NSP_TYPE_REAL, /* Of 4, 8 or 10 bytes. */
    NSP_TYPE_SIGNED_ENUM,
    NSP_TYPE_UNSIGNED_ENUM,
    NSP_TYPE_POINTER,
    NSP_TYPE_STRING, /* An address, an enum nsp_string_word, and a word for each 8 bytes. */
    NSP_TYPES
};

/* 0 if nothing could be read. */
enum nsp_string_word {
    NSP_STRING_LENGTH = 0x7f,
    NSP_STRING_WHOLE = 0x80,
};

struct nsp_enumerator {
    uint64_t value; /* Not sign-extended. */
    char *name;
};

struct nsp_parameter {
    char *name;   /* "" for a result. */
    uint8_t type; /* enum nsp_type */
    uint8_t size;
    struct NSP_VECTOR(struct nsp_enumerator) enumerators; /* By value. */
};
struct nsp_parameters NSP_VECTOR(struct nsp_parameter);

/* Owns its strings. A zeroed one is empty. */
struct nsp_signature {
    struct nsp_parameters parameters;
    struct nsp_parameters results; /* None or one. */
};

/* The low `size` bytes. */
static inline uint64_t nsp_low_bytes(uint64_t word, size_t size)
{
    return size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

void nsp_signature_deinit(struct nsp_signature *signature);
