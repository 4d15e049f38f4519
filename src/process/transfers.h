/* A stop makes a blocking write return the count that it has reached. Programs that handle no
 * signal need not expect that, so the thread is sent to a stub that transfers the rest. */
#pragma once

#include "process/pause.h"

/* Where that cannot be arranged, the count stays short. */
void nsp_transfers_resume(struct nsp_pause *pause);
