/* `nanospan report --by module`, `file` and `thread`. */
#pragma once

#include "analysis/groups.h"
#include "cli/report/report_ranking.h"

/* Each fills the ranking and prints it; or, given `json`, writes it there as one member. */
void nsp_report_groups(struct nsp_ranking_table *ranking, enum nsp_grouping grouping,
                       const struct nsp_function_rows *functions, struct nsp_json *json);
void nsp_report_threads(struct nsp_ranking_table *ranking, struct nsp_json *json);
