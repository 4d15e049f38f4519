/* Says whose code an address is: a function's, a PLT entry's or a bare label's. */
#pragma once

#include "binary/functions.h"
#include "binary/go_functions.h"
#include "binary/relocations.h"

/* Borrows the ELF file. */
struct nsp_code_owners {
    struct nsp_functions functions;
    struct nsp_go_functions go; /* For those that have no symbols. */
    struct nsp_imports imports;
    struct nsp_code_pointers pointers; /* Read when first needed. */
    struct nsp_made_name made_name;
    char *stub_name;
};

struct nsp_code_owner {
    const char *symbol; /* Mangled, and valid until the next search. NULL if there is no owner. */
    uint64_t entry;
    struct nsp_range range; /* Holds the address, and has the same owner throughout. */
    bool is_stub;
};

void nsp_code_owners_init(struct nsp_code_owners *owners, const struct nsp_elf *elf);
void nsp_code_owners_deinit(struct nsp_code_owners *owners);

struct nsp_code_owner nsp_code_owner_find(struct nsp_code_owners *owners, uint64_t address);
