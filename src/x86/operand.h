/* An operand as a compiler writes it in AT&T syntax, which is how USDT notes say where a value is.
 */
#pragma once

#include "x86/emit.h"

enum nsp_operand_kind {
    NSP_OPERAND_CONSTANT,  /* `number` */
    NSP_OPERAND_REGISTER,  /* `base` */
    NSP_OPERAND_HIGH_BYTE, /* of `base`, as %ah is */
    NSP_OPERAND_VECTOR,    /* The xmm register `base`. */
    NSP_OPERAND_MEMORY,    /* At `number` + `base` + (`index` << `shift`). */
    NSP_OPERAND_THREAD,    /* The same, from the FS base. */
    NSP_OPERAND_GLOBAL,    /* At the module's address `number`. */
};

struct nsp_operand {
    uint64_t number;
    uint8_t kind;       /* enum nsp_operand_kind */
    uint8_t size;       /* 1, 2, 4 or 8 */
    int8_t base, index; /* Or NSP_NO_REGISTER. */
    uint8_t shift;
};
struct nsp_operands NSP_VECTOR(struct nsp_operand);

struct nsp_symbol_source {
    uint64_t (*find)(const void *context, const char *name); /* 0 if it is unknown. */
    const void *context;
    bool movable; /* So a symbol's address is good only relative to rip. */
};

/* False if `text` is malformed, or names what cannot be found. */
bool nsp_operand_parse(const char *text, uint8_t size, const struct nsp_symbol_source *symbols,
                       struct nsp_operand *operand);

/* Loads it into rax, zero-extended, when rsp is `depth` lower than it was for the operand. */
void nsp_emit_load_operand(struct nsp_code *code, const struct nsp_operand *operand, int32_t depth);
