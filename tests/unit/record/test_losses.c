#include "record/sampling/losses.h"

#include "testing.h"

static struct nsp_sample_losses read_words(struct nsp_loss_reader *reader, uint32_t type,
                                           const uint64_t words[3])
{
    struct nsp_perf_record record = {type, .body = nsp_reader_over(words, 3 * sizeof *words)};
    struct nsp_sample_losses losses = {0};
    assert_true(nsp_loss_read(reader, &record, &losses));
    return losses;
}

static uint64_t resume(struct nsp_loss_reader *reader, uint64_t ns, uint64_t event)
{
    return read_words(reader, PERF_RECORD_UNTHROTTLE, (uint64_t[]){ns, 1, event}).throttled_ns;
}

static void a_pause_lasts_until_its_own_event_resumes_and_at_most_a_tick(void **state)
{
    (void)state;
    struct nsp_loss_reader reader = {0};
    for (uint64_t event = 7; event < 10; event++)
        assert_int_equal(
            read_words(&reader, PERF_RECORD_THROTTLE, (uint64_t[]){100 * event, 1, event})
                .throttles,
            1);
    assert_int_equal(resume(&reader, 1000, 8), 200);
    assert_int_equal(resume(&reader, 2000, 8), 0);
    assert_int_equal(resume(&reader, 5000000000, 7), 10000000);
    assert_int_equal(resume(&reader, 1, 9), 0);
    assert_int_equal(reader.throttled.count, 0);
    nsp_map_deinit(&reader.throttled);
}

static void lost_records_are_counted_and_others_left_alone(void **state)
{
    (void)state;
    struct nsp_loss_reader reader = {0};
    assert_int_equal(read_words(&reader, PERF_RECORD_LOST, (uint64_t[]){1, 42, 0}).lost, 42);
    assert_false(
        nsp_loss_read(&reader, &(struct nsp_perf_record){.type = PERF_RECORD_SAMPLE}, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_lasts_until_its_own_event_resumes_and_at_most_a_tick),
        cmocka_unit_test(lost_records_are_counted_and_others_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
