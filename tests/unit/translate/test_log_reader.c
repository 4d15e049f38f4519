#include "translate/log_reader.h"

#include "testing.h"

enum {
    MARKS = (NSP_LOG_SIZE - NSP_LOG_MARKS) / sizeof(struct nsp_cache_mark),
    PLACE_COUNT = 1 << 30,
};

/* What a log tells. The writer and the reader each list them by kind. */
enum fact {
    INSTRUCTIONS,
    OUTCOME,
    PLACE,
    SIGNAL,
    GAP,
    FACTS
};

struct facts {
    struct NSP_VECTOR(uint64_t) of[FACTS];
    const char *last_gap;
    uint32_t place_count;
};

struct writer {
    struct nsp_cache_log log;
    uint32_t bytes, marks;
    uint64_t instructions; /* Of the open piece. */
    struct facts written, read;
};

static void take_piece(void *context, const struct nsp_piece *piece)
{
    struct facts *facts = context;
    assert_true(piece->place_count || !piece->instructions);
    if (piece->instructions)
        NSP_PUSH(&facts->of[INSTRUCTIONS], piece->instructions);
    for (size_t i = 0; i < piece->outcome_count; i++)
        NSP_PUSH(&facts->of[OUTCOME], piece->outcomes[i / 64] >> i % 64 & 1);
    if (piece->outcome_count % 64)
        assert_int_equal(piece->outcomes[piece->outcome_count / 64] >> piece->outcome_count % 64,
                         0);
    for (size_t i = 0; i < piece->place_count; i++) {
        assert_true(piece->places[i] < facts->place_count);
        NSP_PUSH(&facts->of[PLACE], piece->places[i]);
    }
    uint64_t after = 0;
    for (const struct nsp_note *note = piece->notes; note < piece->notes + piece->note_count;
         note++) {
        assert_in_range(note->after, after, piece->instructions);
        after = note->after;
        if (note->kind == NSP_NOTE_INTERRUPTED)
            NSP_PUSH(&facts->of[SIGNAL], note->value);
        if (note->kind == NSP_NOTE_GAP) {
            assert_non_null(facts->last_gap = note->text);
            NSP_PUSH(&facts->of[GAP], note->after);
        }
    }
}

static uint64_t step_at(void *context, uint64_t ticks)
{
    (void)context;
    return ticks;
}

static void read_log(struct writer *writer, bool abandoned, uint32_t place_count)
{
    writer->read.place_count = place_count;
    nsp_log_read(&writer->log, abandoned, &(uint64_t){0},
                 &(struct nsp_log_listener){.take_piece = take_piece,
                                            .step_at = step_at,
                                            .context = &writer->read,
                                            .place_count = place_count});
}

static void check_log(struct writer *writer, bool abandoned)
{
    read_log(writer, abandoned, PLACE_COUNT);
    for (int fact = 0; fact < FACTS; fact++) {
        assert_int_equal(writer->read.of[fact].count, writer->written.of[fact].count);
        for (size_t i = 0; i < writer->read.of[fact].count; i++)
            assert_int_equal(writer->read.of[fact].items[i], writer->written.of[fact].items[i]);
    }
}

static void destroy(struct writer *writer)
{
    for (int fact = 0; fact < FACTS; fact++) {
        NSP_RELEASE(&writer->written.of[fact]);
        NSP_RELEASE(&writer->read.of[fact]);
    }
    free(writer);
}

static void add_place(struct writer *writer, uint32_t place)
{
    NSP_PUSH(&writer->written.of[PLACE], place);
    for (int digits = place >> 24 ? 8 : 4; digits; digits--, place >>= 6)
        writer->log.bytes[writer->bytes++] = NSP_LOG_PLACE | (place & NSP_LOG_COUNT);
}

static void add_block(struct writer *writer, uint8_t byte)
{
    writer->log.bytes[writer->bytes++] = byte;
    writer->instructions += byte & NSP_LOG_COUNT;
    if (byte & NSP_LOG_BRANCHES)
        NSP_PUSH(&writer->written.of[OUTCOME], !!(byte & NSP_LOG_TAKEN));
}

static void end_piece(struct writer *writer)
{
    NSP_PUSH(&writer->written.of[INSTRUCTIONS], writer->instructions);
    writer->instructions = 0;
}

static void add_mark(struct writer *writer, uint8_t kind, uint16_t value, uint8_t done)
{
    writer->log.marks[writer->marks] = (struct nsp_cache_mark){
        .ticks = writer->marks, .bytes = writer->bytes, .value = value, .done = done, .kind = kind};
    writer->marks++;
    writer->instructions += done;
    if (kind == NSP_MARK_SIGNAL)
        NSP_PUSH(&writer->written.of[SIGNAL], value);
    if (kind == NSP_MARK_GAP)
        NSP_PUSH(&writer->written.of[GAP], writer->instructions);
    if (kind >= NSP_MARK_BREAK)
        end_piece(writer);
}

/* `spacing` is the mean number of blocks between two marks. */
static void fill(struct writer *writer, uint64_t *seed, uint64_t spacing)
{
    static const uint8_t endings[] = {0, NSP_LOG_BRANCHES, NSP_LOG_BRANCHES | NSP_LOG_TAKEN};
    while (writer->bytes < NSP_LOG_MARKS - 16 && writer->marks < MARKS - 1) {
        if (!writer->instructions || test_random(seed) % 5 == 0) {
            uint32_t place = test_random(seed) % PLACE_COUNT;
            add_place(writer, place >> test_random(seed) % 16);
        }
        uint8_t count = (uint8_t)(1 + test_random(seed) % NSP_LOG_COUNT);
        add_block(writer, endings[test_random(seed) % sizeof endings] | count);
        uint8_t kind = (uint8_t)(1 + test_random(seed) % NSP_MARK_GAP);
        if (test_random(seed) % spacing == 0)
            add_mark(writer, kind, count % NSP_GAPS, kind >= NSP_MARK_BREAK ? count / 2 : 0);
    }
    if (writer->instructions)
        add_mark(writer, NSP_MARK_BREAK, 0, 0);
}

static void random_logs_read_back(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 40; round++) {
        struct writer *writer = nsp_alloc(1, sizeof *writer);
        fill(writer, &(uint64_t){round}, UINT64_C(1) << round % 20);
        check_log(writer, round % 2);
        nsp_log_clear(&writer->log);
        for (size_t i = 0; i < sizeof writer->log.bytes; i++)
            assert_int_equal(writer->log.bytes[i], 0);
        for (size_t i = 0; i < MARKS; i++)
            assert_int_equal(writer->log.marks[i].kind, 0);
        destroy(writer);
    }
}

static struct writer *begin_log(void)
{
    struct writer *writer = nsp_alloc(1, sizeof *writer);
    add_place(writer, 7);
    add_block(writer, 5);
    return writer;
}

static void abandoned_log_ends_in_a_gap_before_its_last_block(void **state)
{
    (void)state;
    struct writer *writer = begin_log();
    writer->log.bytes[writer->bytes] = NSP_LOG_BRANCHES | 9;
    NSP_PUSH(&writer->written.of[GAP], 5);
    end_piece(writer);
    check_log(writer, true);
    assert_non_null(strstr(writer->read.last_gap, "was ended here"));
    destroy(writer);
}

static void log_abandoned_in_a_system_call_is_whole(void **state)
{
    (void)state;
    struct writer *writer = begin_log();
    add_mark(writer, NSP_MARK_SYSCALL, 0, 0);
    add_block(writer, 1);
    end_piece(writer);
    check_log(writer, true);
    destroy(writer);
}

static void unknown_place_makes_its_piece_a_gap(void **state)
{
    (void)state;
    struct writer *writer = begin_log();
    add_mark(writer, NSP_MARK_BREAK, 0, 0);
    add_place(writer, 6);
    add_block(writer, 3);
    add_mark(writer, NSP_MARK_BREAK, 0, 0);
    read_log(writer, false, 7);
    assert_non_null(strstr(writer->read.last_gap, "wrote over its log"));
    assert_int_equal(writer->read.of[INSTRUCTIONS].count, 1);
    assert_int_equal(writer->read.of[INSTRUCTIONS].items[0], 3);
    destroy(writer);
}

/* take_piece checks each piece, and the sanitizers check the rest. */
static void scribbled_logs_give_sound_pieces(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct writer *writer = nsp_alloc(1, sizeof *writer);
        fill(writer, &seed, UINT64_C(1) << round % 12);
        uint8_t *raw = (uint8_t *)&writer->log;
        /* A short pattern, such as a place and a block in turn, makes the most of each kind. */
        uint64_t pattern = test_random(&seed);
        size_t start = round % 3 ? test_random(&seed) % NSP_LOG_SIZE : 0;
        size_t end = round % 5 ? start + test_random(&seed) % (NSP_LOG_SIZE - start) : NSP_LOG_SIZE;
        for (size_t at = start; at < end; at++)
            raw[at] = (uint8_t)(round % 4 ? pattern >> at % (round % 4) * 8 : test_random(&seed));
        read_log(writer, round % 2, round % 7 ? UINT32_MAX : 100);
        nsp_log_clear(&writer->log);
        destroy(writer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_logs_read_back),
        cmocka_unit_test(abandoned_log_ends_in_a_gap_before_its_last_block),
        cmocka_unit_test(log_abandoned_in_a_system_call_is_whole),
        cmocka_unit_test(unknown_place_makes_its_piece_a_gap),
        cmocka_unit_test(scribbled_logs_give_sound_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
