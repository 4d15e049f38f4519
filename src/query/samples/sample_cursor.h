/* What the commands may ask of a cursor over samples, beyond <nanospan/trace.h>. One that is opened
 * with no filter has that of its trace. */
#pragma once

#include "query/trace.h"

static inline void nsp_sample_cursor_close_slot(struct nsp_sample_cursor **slot)
{
    nsp_sample_cursor_close(*slot);
}
