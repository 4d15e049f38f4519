/* A stretch of one thread's time, with the hooks whose cost lies in it. Keeping the two apart, as
 * integers, lets a view show times raw or corrected. The arithmetic wraps, so a sum may pass below
 * zero on its way to the result. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/reader.h"

struct nsp_cost {
    uint64_t steps;          /* Without pauses. */
    uint64_t timed, untimed; /* Hooks. */
};

static inline struct nsp_cost nsp_cost_plus(struct nsp_cost a, struct nsp_cost b)
{
    return (struct nsp_cost){a.steps + b.steps, a.timed + b.timed, a.untimed + b.untimed};
}

static inline struct nsp_cost nsp_cost_minus(struct nsp_cost a, struct nsp_cost b)
{
    return (struct nsp_cost){a.steps - b.steps, a.timed - b.timed, a.untimed - b.untimed};
}

static inline void nsp_put_cost(struct nsp_bytes *bytes, struct nsp_cost cost)
{
    nsp_put_uleb(bytes, cost.steps);
    nsp_put_uleb(bytes, cost.timed);
    nsp_put_uleb(bytes, cost.untimed);
}

static inline struct nsp_cost nsp_read_cost(struct nsp_reader *reader)
{
    struct nsp_cost cost;
    cost.steps = nsp_read_uleb(reader);
    cost.timed = nsp_read_uleb(reader);
    cost.untimed = nsp_read_uleb(reader);
    return cost;
}
