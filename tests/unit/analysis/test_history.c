#include "analysis/recording/history.h"

#include "testing.h"

static void old_chunks_go_however_many_and_small_they_are(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_history_deinit)
    struct nsp_history history = {.kept_steps = 1000, .budget = (size_t)1 << 30};
    struct nsp_bytes bytes = {(uint8_t[40]){0}, 40, 0};
    for (uint64_t step = 0; step < 500000; step++) {
        history.latest = step;
        nsp_history_add_chunk(&history, (struct nsp_chunk_entry){.track = step, .step = step}, step,
                              &(struct nsp_block){.bytes = &bytes}, 1);
    }
    assert_in_range(history.size, 1, 17 << 20);
    struct nsp_snapshot snapshot = nsp_history_snapshot(&history, 499000, 500000);
    assert_true(snapshot.from == 499000 && snapshot.chunks.count == 1000);
    nsp_snapshot_deinit(&snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_chunks_go_however_many_and_small_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
