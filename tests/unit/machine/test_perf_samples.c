#include "testing.h"

#include "base/bytes.h"
#include "machine/perf_samples.h"

#define PUT(...)                                                                                   \
    put_words(&bytes, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

static void put_words(struct nsp_bytes *bytes, const uint64_t *words, size_t size)
{
    nsp_put_bytes(bytes, words, size);
}

/* In the order of the comment in <linux/perf_event.h>. Those that are not read hold 99. */
static struct nsp_bytes sample_with(uint64_t fields)
{
    static const struct {
        uint64_t field, word;
    } plain[] = {
        {PERF_SAMPLE_IDENTIFIER, 99}, {PERF_SAMPLE_IP, 0x400}, {PERF_SAMPLE_TID, 8ULL << 32 | 7},
        {PERF_SAMPLE_TIME, 1000},     {PERF_SAMPLE_ADDR, 99},  {PERF_SAMPLE_ID, 99},
        {PERF_SAMPLE_STREAM_ID, 99},  {PERF_SAMPLE_CPU, 99},   {PERF_SAMPLE_PERIOD, 250}};
    struct nsp_bytes bytes = {0};
    for (size_t i = 0; i < NSP_LENGTH(plain); i++)
        if (fields & plain[i].field)
            PUT(plain[i].word);
    if (fields & PERF_SAMPLE_READ) /* A group of two, with a time and ids. */
        PUT(2, 99, 99, 99, 99, 99);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        PUT(5, PERF_CONTEXT_KERNEL, 1, 2, PERF_CONTEXT_USER, 3);
    if (fields & PERF_SAMPLE_RAW)
        PUT(12, 99);
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        PUT(1, 99, 99, 99);
    PUT(PERF_SAMPLE_REGS_ABI_64, 0xb, 0x5b, 0x1b, 99, 0x15); /* rbx, rsp, rip, the flags and r15. */
    PUT(24, 41, 42, 99, 16);
    return bytes;
}

static void any_choice_of_fields_is_read_and_any_cut_is_noticed(void **state)
{
    (void)state;
    const uint64_t optional = (PERF_SAMPLE_REGS_USER - 1) | PERF_SAMPLE_IDENTIFIER;
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        uint64_t fields = test_random(&seed) & optional;
        struct perf_event_attr event = {
            .sample_type = fields | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
            .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID,
            .sample_regs_user = 1 << 1 | 1 << 7 | 1 << 8 | 1 << 9 | 1 << 23};
        NSP_AUTO_VECTOR struct nsp_bytes bytes = sample_with(fields);
        struct nsp_perf_record record = {.body = nsp_reader_over(bytes.items, bytes.count)};
        struct nsp_raw_sample sample;
        assert_true(nsp_perf_read_sample(&event, &record, &sample));
        assert_int_equal(sample.tid, fields & PERF_SAMPLE_TID ? 8 : NSP_PERF_NONE);
        assert_int_equal(sample.ns, fields & PERF_SAMPLE_TIME ? 1000 : 0);
        assert_int_equal(sample.period, fields & PERF_SAMPLE_PERIOD ? 250 : 0);
        assert_int_equal(sample.kernel_chain.size, fields & PERF_SAMPLE_CALLCHAIN ? 16 : 0);
        assert_int_equal(nsp_read_fixed(&sample.user_chain, 8),
                         fields & PERF_SAMPLE_CALLCHAIN ? 3 : 0);
        assert_int_equal(sample.known,
                         1 << NSP_DWARF_RBX | 1 << NSP_DWARF_RSP | 1 << 15 | 1 << NSP_DWARF_RIP);
        assert_int_equal(sample.registers[NSP_DWARF_RBX], 0xb);
        assert_int_equal(sample.registers[15], 0x15);
        assert_int_equal(sample.stack.size, 16);
        assert_int_equal(nsp_read_fixed(&sample.stack, 8), 41);

        record.body.size = test_random(&seed) % bytes.count;
        assert_false(nsp_perf_read_sample(&event, &record, &sample));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_choice_of_fields_is_read_and_any_cut_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
