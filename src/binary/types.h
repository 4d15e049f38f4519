/* What a DWARF type means for a value: how to show it, and how the System V ABI passes it (section
 * 3.2.3 of its x86-64 supplement). Private to src/binary/. */
#pragma once

#include "base/signature.h"
#include "binary/debug_entries.h"

/* Where two meet in one eightbyte, the later wins. */
enum nsp_class {
    NSP_CLASS_NONE,
    NSP_CLASS_SSE_UP,
    NSP_CLASS_SSE,
    NSP_CLASS_INTEGER,
};

enum nsp_manner {
    NSP_PASSED_SOMEHOW, /* DWARF does not say enough. */
    NSP_PASSED_IN_REGISTERS,
    NSP_PASSED_IN_MEMORY,
    NSP_PASSED_AS_X87,       /* In memory, but returned on the x87 stack. */
    NSP_PASSED_BY_REFERENCE, /* A C++ class that cannot be copied bit by bit. */
};

struct nsp_passing {
    enum nsp_manner manner;
    uint8_t classes[2]; /* enum nsp_class */
    uint64_t size, alignment;
};

/* The type of `holder`, without typedefs and qualifiers. False if it is void or missing. */
bool nsp_type_of(Dwarf_Die *holder, Dwarf_Die *type);

struct nsp_passing nsp_type_passing(Dwarf_Die *type);

/* Fills in all but the name. */
void nsp_type_describe(Dwarf_Die *type, struct nsp_parameter *parameter);
