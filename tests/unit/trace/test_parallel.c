#include "trace/parallel.h"

#include "testing.h"
#include "trace/records.h"

static enum nsp_action action_of(const char *symbol, enum nsp_role role, const char *names)
{
    struct nsp_trace_function function = {.symbol = (char *)symbol, .role = (uint8_t)role};
    NSP_AUTO_FREE char *copy = nsp_strdup(names);
    char *rest = NULL;
    for (char *name = strtok_r(copy, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        NSP_PUSH(&function.signature.parameters, {name, NSP_TYPE_SIGNED, 8, {0}});
    enum nsp_action action = nsp_action_of(&function);
    NSP_RELEASE(&function.signature.parameters);
    return action;
}

static void actions_are_known_by_all_their_words(void **state)
{
    (void)state;
    assert_int_equal(action_of("MPI_Send", NSP_TRANSFERS, "to tag bytes comm request"), NSP_SENDS);
    assert_int_equal(action_of("mpi:post", NSP_IS_PROBE, "from tag comm request"), NSP_POSTS);
    assert_int_equal(action_of("mpi:cancel", NSP_IS_PROBE, "cancelled"), NSP_CANCELS);
    const char *others[] = {"", "to tag bytes comm", "to tag bytes comm request more", "cancel"};
    for (size_t i = 0; i < NSP_LENGTH(others); i++)
        assert_int_equal(action_of("MPI_Send", NSP_TRANSFERS, others[i]), NSP_NO_ACTION);
    assert_int_equal(action_of("order", NSP_IS_PROBE, "cancelled"), NSP_NO_ACTION);
    assert_int_equal(action_of("cancel", NSP_IS_FUNCTION, "cancelled"), NSP_NO_ACTION);
}

static struct nsp_error *read_back(struct nsp_trace_communicator communicator,
                                   struct nsp_catalog *catalog)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    nsp_put_setup(&bytes, 1, &(struct nsp_clock){10, true}, &(struct nsp_overhead){0});
    nsp_put_host(&bytes, &(struct nsp_trace_host){"node", "boot/1", "", 5, 6});
    nsp_put_host(&bytes, &(struct nsp_trace_host){"later", "", "", 0, 0});
    nsp_put_rank(&bytes, (struct nsp_trace_rank){77, 3, 64});
    nsp_put_communicator(&bytes, &communicator);
    return nsp_records_read(nsp_reader_over(bytes.items, bytes.count), catalog);
}

static void a_job_round_trips(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    struct nsp_trace_communicator communicator = {UINT64_C(1) << 47, 9, 77, 1, 2, 2};
    assert_ok(read_back(communicator, &catalog));
    assert_string_equal(catalog.host.name, "node");
    assert_string_equal(catalog.host.clock, "boot/1");
    assert_true(catalog.host.unix_ns == 5 && catalog.host.monotonic_ns == 6);
    assert_memory_equal(catalog.ranks.items, &((struct nsp_trace_rank){77, 3, 64}),
                        sizeof *catalog.ranks.items);
    assert_memory_equal(catalog.communicators.items, &communicator, sizeof communicator);
}

static void a_member_beyond_its_communicator_is_refused(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_catalog_deinit) struct nsp_catalog catalog = {0};
    assert_error_says(read_back((struct nsp_trace_communicator){.rank = 2, .size = 2}, &catalog),
                      "catalog record");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(actions_are_known_by_all_their_words),
        cmocka_unit_test(a_job_round_trips),
        cmocka_unit_test(a_member_beyond_its_communicator_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
