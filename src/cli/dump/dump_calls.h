/* `nanospan dump --calls`: a thread's call trees, as LLDB prints them. */
#pragma once

#include "cli/dump/dump_output.h"

void nsp_dump_calls(struct nsp_trace *trace, const struct nsp_thread_row *thread,
                    struct nsp_dump_style style, FILE *stream);
