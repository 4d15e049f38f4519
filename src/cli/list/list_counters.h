/* `nanospan list --counters`: what `record --counters` can read on this machine. */
#pragma once

#include <stdbool.h>

void nsp_list_counters(bool as_json);

/* The same as comments of a file for `record --config`, less the CPU's own events. */
void nsp_list_counters_as_config(void);
