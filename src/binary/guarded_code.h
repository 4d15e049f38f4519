/* Code that is sound, but whose program or runtime would notice a patch in it. */
#pragma once

#include "binary/functions.h"

/* Why none of a file's code may be changed, or NULL. */
const char *nsp_reason_to_leave(const struct nsp_elf *elf);

/* Gives a hazard to each such function of any other file. */
void nsp_forbid_guarded_code(struct nsp_functions *functions);
