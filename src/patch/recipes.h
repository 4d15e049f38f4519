/* Recipes are data among the trampolines, which tell the runtime where a call's values are. */
#pragma once

#include "base/bytes.h"
#include "binary/prototypes.h"
#include "runtime/layout.h"
#include "x86/operand.h"

enum {
    /* In bytes. */
    NSP_LONGEST_RECIPE =
        sizeof(struct nsp_rt_recipe) + sizeof(struct nsp_rt_fetch) * 2 * NSP_MOST_PARAMETERS
};

/* Appends the recipe for the arguments or the result of the function with this id. `prototype` may
 * be NULL. */
void nsp_recipe_put(struct nsp_bytes *out, const struct nsp_prototype *prototype, uint32_t id,
                    bool result);

/* A few arguments in general registers need no recipe: the entry's own hook can record them. False
 * if these are not such. Either way the caller releases the operands. */
bool nsp_arguments_as_operands(const struct nsp_prototype *prototype,
                               struct nsp_operands *operands);
