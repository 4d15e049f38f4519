/* Unwinds and names samples in the code that jitdumps and perf maps describe. */
#pragma once

#include "record/generated/generator.h"
#include "record/generated/switching.h"
#include "record/sampling/resolver.h"

/* Copies `setting`. It takes processes from `switching`, which may be NULL, as they come. */
struct nsp_code_source nsp_jit_source(const struct nsp_resolver_options *options,
                                      const struct nsp_jit_setting *setting,
                                      struct nsp_switching *switching);
