#include "analysis/pruning.h"
#include "testing.h"

static int falling(const void *left, const void *right)
{
    return NSP_COMPARE(*(const double *)right, *(const double *)left);
}

static void cutoff_is_the_first_weight_that_sorting_would_drop(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        size_t count = (size_t)rand_r(&seed) % 60, most = (size_t)rand_r(&seed) % 60;
        int range = 1 + rand_r(&seed) % 40; /* Small ones make ties. */
        struct nsp_weights weights = {0};
        for (size_t i = 0; i < count; i++)
            NSP_PUSH(&weights, rand_r(&seed) % range);
        NSP_AUTO_VECTOR struct nsp_weights sorted = weights;
        NSP_UNSHARE(&sorted);
        NSP_SORT(&sorted, falling);
        assert_true(nsp_weights_cutoff(&weights, most) == (most < count ? sorted.items[most] : -1));
    }
}

static struct nsp_tree_node node_of(uint32_t function, uint32_t parent, double total_ns)
{
    return (struct nsp_tree_node){
        .function = function, .parent = parent, .figures = {.timed = true, .total_ns = total_ns}};
}

static void pruning_keeps_the_heaviest_under_their_own_parents(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_tree tree = {0};
    NSP_PUSH(&tree, node_of(0, NSP_NO_PARENT, 100));
    NSP_PUSH(&tree, node_of(1, 0, 2));
    NSP_PUSH(&tree, node_of(2, 1, 30)); /* Heavier than its parent, as corrected times can be. */
    NSP_PUSH(&tree, node_of(3, 0, 0));
    NSP_PUSH(&tree, node_of(4, NSP_NO_PARENT, 50));
    NSP_PUSH(&tree, node_of(5, 4, 40));
    struct nsp_pruning pruning = nsp_tree_prune(&tree, NSP_RANK_BY_TOTAL, 4);
    assert_true(pruning.whole == 150 && pruning.cutoff == 2);
    assert_int_equal(pruning.hidden, 2);
    assert_int_equal(tree.count, 3);
    assert_int_equal(tree.items[2].function, 5);
    assert_int_equal(tree.items[tree.items[2].parent].function, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cutoff_is_the_first_weight_that_sorting_would_drop),
        cmocka_unit_test(pruning_keeps_the_heaviest_under_their_own_parents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
