#include "fixture.h"

#include "base/reader.h"
#include "export/gzip.h"
#include "export/protobuf.h"
#include "query/cursor.h"

#include <zlib.h>

struct field {
    uint64_t number, value;
    struct nsp_reader content; /* If it is sized. */
};

static bool next_field(struct nsp_reader *message, struct field *field)
{
    if (!nsp_reader_left(message))
        return false;
    uint64_t tag = nsp_read_uleb(message);
    *field = (struct field){.number = tag >> 3, .value = nsp_read_uleb(message)};
    if ((tag & 7) == NSP_WIRE_SIZED)
        field->content = nsp_reader_over(nsp_read_bytes(message, field->value), field->value);
    else
        assert_int_equal(tag & 7, NSP_WIRE_VARINT);
    assert_false(message->failed);
    return true;
}

/* Zeroed if the message has none. */
static struct field field_of(struct nsp_reader message, uint64_t number)
{
    for (struct field field; next_field(&message, &field);)
        if (field.number == number)
            return field;
    return (struct field){0};
}

static void nested_messages_of_any_size_read_back(void **state)
{
    (void)state;
    enum {
        DEPTH = 4
    };
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
        uint64_t value = test_random(&seed) >> round % 64;
        /* Around the sizes at which a length takes another byte. */
        size_t size = (round % 2 ? 1 << 7 : 1 << 14) - test_random(&seed) % 40, starts[DEPTH];
        NSP_AUTO_FREE char *text = memset(nsp_alloc(size + 1, 1), 'a' + (int)(round % 26), size);
        for (unsigned level = 0; level < DEPTH; level++)
            starts[level] = nsp_proto_begin(&bytes, 14 + level);
        nsp_proto_string(&bytes, 1, text);
        for (unsigned level = DEPTH; level-- > 0;) {
            nsp_proto_integer(&bytes, 2, value + level);
            nsp_proto_end(&bytes, starts[level]);
        }
        struct nsp_reader message = nsp_reader_over(bytes.items, bytes.count);
        for (unsigned level = 0; level < DEPTH; level++) {
            message = field_of(message, 14 + level).content;
            assert_int_equal(field_of(message, 2).value, value + level);
        }
        assert_int_equal(field_of(message, 1).value, size);
        assert_memory_equal(field_of(message, 1).content.data, text, size);
    }
}

static void gzip_reads_back(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < SEEDS; round++) {
        NSP_AUTO_VECTOR struct nsp_bytes data = {0};
        FILE *file = fopen("gz", "w");
        struct nsp_gzip *gzip = nsp_gzip_begin(file);
        for (uint64_t piece = 0; piece < round; piece++) {
            size_t start = data.count;
            for (uint64_t words = 1 + test_random(&seed) % 20000; words; words--)
                nsp_put_fixed(&data, test_random(&seed) >> piece % 2 * 60, sizeof(uint64_t));
            nsp_gzip_write(gzip, data.items + start, data.count - start);
        }
        nsp_gzip_end(gzip);
        assert_int_equal(fclose(file), 0);
        NSP_AUTO_FREE uint8_t *again = nsp_alloc(data.count + 1, 1);
        gzFile packed = gzopen("gz", "r");
        assert_int_equal(gzread(packed, again, (unsigned)data.count + 1), data.count);
        assert_false(gzdirect(packed));
        assert_int_equal(gzclose(packed), Z_OK);
        assert_memory_equal(again, data.items, data.count);
    }
}

/* What a reader knows of the sequence in hand. */
struct sequence {
    struct nsp_reader packets;
    uint64_t id, time_ns;
    struct nsp_map names; /* From an id to the digit of its function's name. */
};

static struct nsp_reader next_track_event(struct sequence *sequence)
{
    for (struct field packet; next_field(&sequence->packets, &packet);) {
        if (field_of(packet.content, 10).value != sequence->id) {
            sequence->id = field_of(packet.content, 10).value;
            sequence->time_ns = 0;
            nsp_map_deinit(&sequence->names);
        }
        struct field name = field_of(field_of(packet.content, 12).content, 2);
        struct nsp_reader text = field_of(name.content, 2).content;
        if (name.number)
            nsp_map_put(&sequence->names, field_of(name.content, 1).value,
                        nsp_read_fixed(&text, 2) >> 8);
        sequence->time_ns += field_of(packet.content, 8).value;
        if (field_of(packet.content, 11).number)
            return field_of(packet.content, 11).content;
    }
    return (struct nsp_reader){0};
}

static void check_track_event(struct sequence *sequence, const struct nsp_trace_event *event,
                              bool begins)
{
    struct nsp_reader found = next_track_event(sequence);
    assert_int_equal(field_of(found, 9).value, begins ? 1 : 2);
    assert_int_equal(sequence->id, event->thread + 1);
    assert_int_equal(sequence->time_ns, event->time_ns);
    assert_int_equal((uint32_t)field_of(found, 11).value, event->depth / 250);
    if (begins)
        assert_int_equal(nsp_map_get(&sequence->names, field_of(found, 10).value),
                         '0' + event->span->function);
    if (event->kind == NSP_LEAVE)
        assert_int_equal(field_of(field_of(found, 4).content, 3).value, event->span->duration_ns);
}

static void perfetto_has_each_event_of_the_cursor(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        NSP_CLEANUP(nsp_trace_close_slot)
        struct nsp_trace *trace = open_sample((struct sample){seed, 5 + seed % 3 * 250, NULL});
        NSP_AUTO_VECTOR struct nsp_bytes bytes =
            exported(&nsp_export_perfetto, (struct nsp_export){.trace = trace});
        struct sequence sequence = {.packets = nsp_reader_over(bytes.items, bytes.count)};
        NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
        assert_ok(nsp_cursor_open(trace, NULL, NSP_BY_THREAD, &cursor));
        for (const struct nsp_trace_event *event; (event = nsp_cursor_next(cursor));) {
            if (event->kind != NSP_LEAVE)
                check_track_event(&sequence, event, true);
            if (event->kind != NSP_ENTER)
                check_track_event(&sequence, event, false);
        }
        assert_null(next_track_event(&sequence).data);
        nsp_map_deinit(&sequence.names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_messages_of_any_size_read_back),
        cmocka_unit_test(gzip_reads_back),
        cmocka_unit_test(perfetto_has_each_event_of_the_cursor),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
