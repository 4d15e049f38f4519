#include "fixture.h"

#include <jansson.h>
#include <math.h>

#include "text/text.h"

static const char *text_at(json_t *event, const char *key)
{
    const char *text = json_string_value(json_object_get(event, key));
    return text ? text : "";
}

static uint64_t ns_at(json_t *event, const char *key)
{
    return (uint64_t)llround(json_number_value(json_object_get(event, key)) * 1000);
}

/* The caller releases it. */
static json_t *exported_json(struct nsp_trace *trace)
{
    NSP_AUTO_VECTOR struct nsp_bytes bytes =
        exported(&nsp_export_chrome, (struct nsp_export){.trace = trace});
    json_error_t error;
    json_t *root = json_loadb((char *)bytes.items, bytes.count, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        fail_msg("line %d: %s", error.line, error.text);
    return root;
}

/* Only an end may share its time with what follows, so no way of breaking ties changes the nesting.
 */
static void sorting_by_time_cannot_misplace_an_event(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        NSP_CLEANUP(nsp_trace_close_slot)
        struct nsp_trace *trace = open_sample((struct sample){seed, 5 + seed % 3 * 250, NULL});
        json_t *root = exported_json(trace), *events = json_object_get(root, "traceEvents");
        NSP_CLEANUP(nsp_map_deinit) struct nsp_map earliest = {0};
        NSP_CLEANUP(nsp_map_deinit) struct nsp_map depths = {0}; /* By tid, and 1 too many. */
        uint64_t calls = 0, open = 0;
        for (size_t i = 0; i < json_array_size(events); i++) {
            json_t *event = json_array_get(events, i);
            char phase = *text_at(event, "ph");
            uint64_t tid = (uint64_t)json_integer_value(json_object_get(event, "tid"));
            if (phase == 'M') {
                nsp_map_put(&depths, tid, 1);
                continue;
            }
            uint64_t ns = ns_at(event, "ts"), width = ns_at(event, "dur");
            assert_true(ns + 1 >= nsp_map_get(&earliest, tid));
            nsp_map_put(&earliest, tid, 1 + ns + (phase == 'E' ? 0 : NSP_MAX(width, 1)));
            uint64_t nesting = (uint64_t)((phase == 'B') - (phase == 'E'));
            assert_in_range(nsp_map_get(&depths, tid) + nesting, 1, 251);
            nsp_map_put(&depths, tid, nsp_map_get(&depths, tid) + nesting);
            open += nesting;
            calls += phase != 'E' && strcmp(text_at(event, "cat"), "resumed") != 0;
        }
        assert_int_equal(open, 0);
        assert_int_equal(calls, trace->summary.calls);
        json_decref(root);
    }
}

static void any_bytes_make_a_name(void **state)
{
    (void)state;
    static const char awkward[] = "\"\\\n\x7f\xc3\xa9\xff a";
    for (uint64_t round = 0, seed = 1; round < SEEDS; round++) {
        char text[FUNCTIONS][12] = {0}, *symbols[FUNCTIONS];
        json_t *names = json_object();
        for (size_t i = 0; i < FUNCTIONS; i++) {
            for (size_t at = 0; at + 1 < sizeof *text; at++)
                text[i][at] = awkward[test_random(&seed) % strlen(awkward)];
            NSP_AUTO_FREE char *harmless = nsp_text_harmless(symbols[i] = text[i], true);
            json_object_set_new(names, harmless, json_null());
        }
        NSP_CLEANUP(nsp_trace_close_slot)
        struct nsp_trace *trace = open_sample((struct sample){round, 5, symbols});
        json_t *root = exported_json(trace), *events = json_object_get(root, "traceEvents");
        for (size_t i = 0; i < json_array_size(events); i++)
            if (strchr("BX", *text_at(json_array_get(events, i), "ph")))
                assert_non_null(json_object_get(names, text_at(json_array_get(events, i), "name")));
        json_decref(root);
        json_decref(names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_by_time_cannot_misplace_an_event),
        cmocka_unit_test(any_bytes_make_a_name),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
