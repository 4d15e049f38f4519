/* What `list` prints of an inspection. `parts` is a set of enum nsp_anatomy_part. */
#pragma once

#include "cli/output/terminal.h"
#include "inspect/anatomy.h"

void nsp_list_print_json(const struct nsp_inspection *inspection, unsigned parts);

/* With no `parts`, a table of the functions; else one for each part. */
void nsp_list_print_tables(const struct nsp_terminal *terminal,
                           const struct nsp_inspection *inspection, unsigned parts);

static inline const char *nsp_route_name(enum nsp_route route)
{
    return (const char *[]){"direct", "plt", "got", "pointer"}[route];
}
