/* What DWARF says a function takes and returns, and where those values are at its first instruction
 * and at its `ret`. A value whose place is in any doubt has the type NSP_TYPE_UNKNOWN. */
#pragma once

#include "base/signature.h"
#include "binary/debug_info.h"
#include "binary/eh_registers.h"
#include "binary/symbols.h"

enum nsp_place_kind {
    NSP_NOWHERE,
    NSP_IN_REGISTER, /* The operand is an enum nsp_dwarf_register. */
    NSP_ON_STACK,    /* The operand is the distance above the return address. */
    NSP_CONSTANT,    /* The operand is the value. */
};

/* Where up to 8 bytes of a value are, or all of one in st0. */
struct nsp_place {
    uint64_t operand;
    uint8_t kind; /* enum nsp_place_kind */
    uint8_t size;
    bool is_string;
};
struct nsp_places NSP_VECTOR(struct nsp_place);

struct nsp_prototype {
    struct nsp_signature signature;
    struct nsp_places arguments, result; /* In the order of the signature's words. */
};

/* Of the function that `symbol` starts, or NULL if DWARF does not give its types. `info` must have
 * locations. `frame_size`, as in struct nsp_function, only serves to confirm a place. */
struct nsp_prototype *nsp_prototype_of_definition(struct nsp_debug_info *info,
                                                  const struct nsp_symbol *symbol,
                                                  uint32_t frame_size);

/* Of the function that the resolver at this address returns; or NULL. */
struct nsp_prototype *nsp_prototype_of_ifunc(struct nsp_debug_info *info, uint64_t resolver);

/* Of another module's function, as this one declares it; or NULL. */
struct nsp_prototype *nsp_prototype_of_declaration(struct nsp_debug_info *info, const char *symbol);

/* Accepts NULL. */
void nsp_prototype_destroy(struct nsp_prototype *prototype);
