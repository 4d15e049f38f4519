/* Tells a real change in transactions' times from noise. docs/diff.md gives the method. */
#pragma once

#include "analysis/noise.h"
#include "query/transactions/txn_stats.h"

enum nsp_txn_quantile {
    NSP_TXN_MEDIAN,
    NSP_TXN_TAIL, /* The 99th percentile. */
    NSP_TXN_QUANTILES
};

/* Samples in each run. */
enum {
    NSP_TXN_FEWEST_FOR_MEDIAN = 10,
    NSP_TXN_FEWEST_FOR_TAIL = 1000,
};

struct nsp_txn_shift {
    enum nsp_verdict verdict; /* Unmatched if there are too few samples. */
    double ns[NSP_SIDES];     /* The old one is the median of the baselines'. */
    double noise_ns;          /* What their difference had to exceed; 0 if it was not judged. */
};

struct nsp_txn_baselines NSP_VECTOR(const struct nsp_txn_spread *);

/* No spread is empty. Either `new` may be NULL, or there may be no baselines. */
struct nsp_txn_shift nsp_txn_judge(const struct nsp_txn_baselines *baselines,
                                   const struct nsp_txn_spread *new,
                                   enum nsp_txn_quantile quantile);
