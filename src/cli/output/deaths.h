/* The stacks that threads were in when they crashed or were killed. */
#pragma once

#include "cli/view.h"

/* Returns whether there are any among the view's threads. */
bool nsp_deaths_print(const struct nsp_view *view, bool after_text);

/* Writes the member `deaths`. */
void nsp_deaths_write_json(const struct nsp_view *view, struct nsp_json *json);
