/* What views and exports say about the transactions that their figures leave out or pool. */
#pragma once

#include "query/transactions/txn_stats.h"

/* With those of the trace that bear on transactions; and, if it has none, how to record some. */
struct nsp_notices nsp_txn_notices(const struct nsp_txn_stats *stats,
                                   struct nsp_notice_style style);
