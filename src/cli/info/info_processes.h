/* The process tree of `nanospan info`. */
#pragma once

#include "cli/view.h"

/* Nothing for a trace of one process that ran one program. */
void nsp_info_print_processes(const struct nsp_view *view);

void nsp_info_write_processes(const struct nsp_view *view, struct nsp_json *json);
