#include "fixture.h"

#include <math.h>

#include "stored_tree.h"

struct nsp_summary *open_summary(void)
{
    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
    return summary;
}

struct nsp_tree load_tree(struct nsp_summary *summary, size_t thread, enum nsp_times times)
{
    struct nsp_tree tree = {0};
    assert_ok(read_stored_tree(summary, thread, times, &tree));
    return tree;
}

void check_near(double got, double wanted, double tolerance, const char *file, int line)
{
    if (!(fabs(got - wanted) <= tolerance))
        fail_msg("%s:%d: got %.3f, wanted %.3f within %.3f", file, line, got, wanted, tolerance);
}
