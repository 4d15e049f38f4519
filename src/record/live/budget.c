#include "record/live/budget.h"

#include "base/clock.h"
#include "record/live/meter.h"
#include "record/live/thrift.h"
#include "record/live/unpatching.h"

/* The store holds this much time's allowance. */
#define FULL_STORE_NS 500e6
#define FIRST_STORE_NS 100e6
/* Among real code a hook costs more than in the loop that calibrates it, since it misses the caches
 * and the branch predictor: half as much again. The recorder then spends twice the hook's time on
 * it, which a busy machine takes from the program too. */
#define REAL_COST 3.5
#define AIM 0.8           /* Of the budget, so that rates which waver do not cost another cut. */
#define LEAST_NATIVE 0.05 /* Of the busy time, where hooks seem to have taken it all. */

static double share_of(const struct nsp_budget *budget)
{
    return nsp_budget_of(budget->session->options) / 100;
}

static void clear(struct nsp_budget *budget)
{
    nsp_meter_clear(budget->session->meters[NSP_BUDGET_METER]);
    budget->busy_ns = budget->native_ns = budget->seen_cost_ns = budget->seen_waits_ns = 0;
}

void nsp_budget_restart(struct nsp_budget *budget)
{
    nsp_session_lock(budget->session);
    clear(budget);
    nsp_session_unlock(budget->session);
    nsp_map_deinit(&budget->clocks);
    budget->store_ns = share_of(budget) * FIRST_STORE_NS;
    budget->checked_ns = nsp_instant_now().ns;
}

/* Since the last check: the time that has passed, or if that is more, the CPU time. */
static double measure_busy_time(struct nsp_budget *budget, const struct nsp_pids *pids)
{
    struct nsp_map clocks = {0};
    uint64_t cpu_ns = 0;
    NSP_EACH (pid, pids) {
        clockid_t clock = 0;
        struct timespec used;
        if (clock_getcpuclockid(*pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
            continue;
        uint64_t now = nsp_timespec_ns(used) + 1;
        uint64_t before = nsp_map_get(&budget->clocks, (uint64_t)*pid);
        cpu_ns += before && before < now ? now - before : 0;
        nsp_map_put(&clocks, (uint64_t)*pid, now);
    }
    nsp_map_deinit(&budget->clocks);
    budget->clocks = clocks;
    uint64_t passed_ns = nsp_instant_now().ns - budget->checked_ns;
    budget->checked_ns += passed_ns;
    return (double)NSP_MAX(passed_ns, cpu_ns);
}

static void settle_account(struct nsp_budget *budget, double busy_ns)
{
    const struct nsp_session *session = budget->session;
    const struct nsp_meter *meter = session->meters[NSP_BUDGET_METER];
    double all_cost_ns = nsp_meter_cost_ns(meter, &session->overhead);
    double all_waits_ns = (double)meter->paused_steps * session->tsc.clock.step_ns;
    double cost_ns = all_cost_ns - budget->seen_cost_ns;
    double waits_ns = all_waits_ns - budget->seen_waits_ns;
    double native_ns = NSP_MAX(busy_ns - cost_ns - waits_ns, LEAST_NATIVE * busy_ns);
    budget->seen_cost_ns = all_cost_ns;
    budget->seen_waits_ns = all_waits_ns;
    budget->busy_ns += busy_ns;
    budget->native_ns += native_ns;
    budget->store_ns += share_of(budget) * native_ns - REAL_COST * cost_ns;
}

/* Returns the cost of the rest: probes, library calls, and functions that other options need. */
static double list_expenses(const struct nsp_session *session, struct nsp_expenses *expenses)
{
    const struct nsp_meter *meter = session->meters[NSP_BUDGET_METER];
    /* What was lost is taken to be like what was not. */
    double scale =
        REAL_COST * nsp_meter_cost_ns(meter, &session->overhead) / (double)(meter->hooks + 1);
    double fixed_ns = 0;
    for (uint32_t id = 0; id < session->sites.count; id++) {
        uint32_t function = session->sites.items[id].function;
        if (function >= meter->rows.count || !meter->rows.items[function].calls)
            continue;
        const struct nsp_meter_row *row = &meter->rows.items[function];
        double cost_ns = (double)row->hooks * scale;
        if (nsp_can_unpatch(session, id))
            NSP_PUSH(expenses,
                     {id, cost_ns, (double)row->net_steps / (double)NSP_MAX(row->ended, 1), false});
        else if (!session->sites.items[id].is_unpatched)
            fixed_ns += cost_ns;
    }
    return fixed_ns;
}

/* Returns how many it has marked. */
static size_t cut_functions(struct nsp_budget *budget)
{
    struct nsp_session *session = budget->session;
    NSP_AUTO_VECTOR struct nsp_expenses expenses = {0};
    nsp_session_lock(session);
    double fixed_ns = list_expenses(session, &expenses);
    nsp_session_unlock(session);
    double allowed_ns = AIM * share_of(budget) * budget->native_ns;
    if (fixed_ns > share_of(budget) * budget->native_ns)
        nsp_session_note(session, "--budget is exceeded by what it cannot unpatch: probes, library "
                                  "calls, and the functions that other options need");
    /* Even then, giving up the functions that seldom run would gain nothing. */
    nsp_expenses_cut(&expenses, NSP_MAX(allowed_ns - fixed_ns, allowed_ns / 8));
    size_t count = 0;
    nsp_session_lock(session);
    NSP_EACH (expense, &expenses) {
        session->sites.items[expense->site].is_unpatched = expense->is_cut;
        count += expense->is_cut;
    }
    nsp_session_unlock(session);
    return count;
}

bool nsp_budget_check(struct nsp_budget *budget, const struct nsp_pids *pids)
{
    struct nsp_session *session = budget->session;
    double busy_ns = measure_busy_time(budget, pids);
    double full_ns = share_of(budget) * FULL_STORE_NS;
    nsp_session_lock(session);
    settle_account(budget, busy_ns);
    if (budget->store_ns >= full_ns) { /* So that the meter holds only the time of overspending. */
        budget->store_ns = full_ns;
        clear(budget);
    }
    nsp_session_unlock(session);
    if (budget->store_ns >= 0)
        return false;
    if (cut_functions(budget))
        return true;
    nsp_budget_restart(budget);
    return false;
}

void nsp_budget_deinit(struct nsp_budget *budget)
{
    nsp_map_deinit(&budget->clocks);
}
