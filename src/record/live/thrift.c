#include "record/live/thrift.h"

#define TRIFLES_SHARE 0.25 /* Of what is allowed. */

static int by_rising_cost(const void *left, const void *right)
{
    const struct nsp_expense *a = left, *b = right;
    return a->cost != b->cost ? NSP_COMPARE(a->cost, b->cost) : NSP_COMPARE(a->site, b->site);
}

static int by_falling_duration(const void *left, const void *right)
{
    const struct nsp_expense *a = left, *b = right;
    return a->duration != b->duration ? NSP_COMPARE(b->duration, a->duration)
                                      : by_rising_cost(a, b);
}

void nsp_expenses_cut(struct nsp_expenses *expenses, double allowed)
{
    double spent = 0;
    NSP_SORT(expenses, by_rising_cost);
    NSP_EACH (expense, expenses) {
        expense->is_cut = spent + expense->cost > TRIFLES_SHARE * allowed;
        spent += expense->is_cut ? 0 : expense->cost;
    }
    NSP_SORT(expenses, by_falling_duration);
    NSP_EACH (expense, expenses)
        if (expense->is_cut && spent + expense->cost <= allowed) {
            expense->is_cut = false;
            spent += expense->cost;
        }
}
