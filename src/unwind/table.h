/* The unwind rules of a file or a piece of generated code, each worked out when it is first needed.
 * Not thread-safe. */
#pragma once

#include "binary/eh_rules.h"
#include "unwind/cursor.h"

enum {
    NSP_KEPT_REGISTERS = 6 /* rbx, rbp and r12 to r15 */
};

/* How to leave the frame at one address. */
struct nsp_unwind_rule {
    enum __attribute__((packed)) nsp_unwind_form {
        NSP_UNWIND_UNKNOWN,
        NSP_UNWIND_ROOT,
        NSP_UNWIND_PLAIN, /* Nearly all: the return address is just below the CFA. */
        NSP_UNWIND_GENERAL,
    } form;
    uint8_t base;
    int32_t offset; /* From that register to the CFA. */
    union {
        int16_t saved[NSP_KEPT_REGISTERS];     /* From the CFA; 0 if it is still in its register. */
        const struct nsp_frame_rules *general; /* Dies with the table. */
    };
};

struct nsp_unwind_table;

/* Borrows the file. */
struct nsp_unwind_table *nsp_unwind_table_create(const struct nsp_elf *elf);

/* Borrows the bytes of an .eh_frame that lies at `address`. */
struct nsp_unwind_table *nsp_unwind_table_over(struct nsp_reader eh_frame, uint64_t address);

/* Accepts NULL. */
void nsp_unwind_table_destroy(struct nsp_unwind_table *table);

/* Runs a function's call frame instructions, so keep the result. */
struct nsp_unwind_rule nsp_unwind_table_rule(struct nsp_unwind_table *table, uint64_t address);

/* The code whose rules are together with those of that address; empty if there are none. */
struct nsp_range nsp_unwind_table_function(struct nsp_unwind_table *table, uint64_t address);

/* A cursor that is stuck is left as it was. */
enum nsp_unwound nsp_unwind_by_rule(struct nsp_unwind_cursor *cursor,
                                    const struct nsp_unwind_rule *rule);
