#include "base/bytes.h"
#include "jit/dump.h"
#include "testing.h"

#define V8 0xdeadbeef
#define MOST_CODES 24

static const struct nsp_jit_clock monotonic = {.is_monotonic = true};

/* Writes a dump, and has the reader that takes it. */
struct fixture {
    struct nsp_bytes file;
    bool swapped;
    size_t record; /* Where the open one starts. */
    uint64_t index;
    struct nsp_jit_map *map;
    struct nsp_jitdump *dump;
};

static void put(struct fixture *f, uint64_t value, size_t width)
{
    nsp_put_fixed(&f->file, f->swapped ? __builtin_bswap64(value) >> (64 - 8 * width) : value,
                  width);
}

static void put_header(struct fixture *f, uint32_t padding, uint64_t stamp, uint64_t flags)
{
    const uint32_t fields[] = {0x4a695444, 1, 40, 62, padding, 77};
    for (size_t i = 0; i < NSP_LENGTH(fields); i++)
        put(f, fields[i], 4);
    put(f, stamp, 8);
    put(f, flags, 8);
}

static void begin(struct fixture *f, uint32_t id, uint64_t stamp)
{
    f->record = f->file.count;
    put(f, id, 4);
    put(f, 0, 4);
    put(f, stamp, 8);
}

static void end(struct fixture *f, size_t padding)
{
    nsp_put_fixed(&f->file, 0, padding);
    size_t count = f->file.count;
    f->file.count = f->record + 4;
    put(f, count - f->record, 4);
    f->file.count = count;
}

/* The code's bytes count up from 1. */
static void put_load(struct fixture *f, uint64_t stamp, uint64_t address, size_t size,
                     const char *name, size_t padding_before, size_t padding_after)
{
    begin(f, 0, stamp);
    const uint64_t fields[] = {0, address, address, size, f->index++};
    for (size_t i = 0; i < NSP_LENGTH(fields); i++)
        put(f, fields[i], 8);
    nsp_put_string(&f->file, name);
    nsp_put_fixed(&f->file, 0, padding_before);
    for (size_t i = 0; i < size; i++)
        put(f, i % 255 + 1, 1);
    end(f, padding_after);
}

struct entry {
    uint32_t offset, line, column;
    const char *file;
    size_t length; /* 0 for up to its NUL. */
};

static void put_lines(struct fixture *f, uint64_t address, const struct entry *entries,
                      size_t count, size_t padding)
{
    begin(f, 2, 0);
    put(f, address, 8);
    put(f, count, 8);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        put(f, address + entry->offset, 8);
        put(f, entry->line, 4);
        put(f, entry->column, 4);
        nsp_put_bytes(&f->file, entry->file,
                      (entry->length ? entry->length : strlen(entry->file)) + 1);
    }
    end(f, padding);
}

static void forget(struct fixture *f)
{
    nsp_jitdump_destroy(f->dump);
    nsp_jit_map_destroy(f->map);
}

static void release(struct fixture *f)
{
    forget(f);
    NSP_RELEASE(&f->file);
}
#define FIXTURE NSP_CLEANUP(release) struct fixture

/* Returns the fault. */
static char *read_part(struct fixture *f, const struct nsp_jit_clock *clock, size_t size,
                       size_t piece)
{
    forget(f);
    f->map = nsp_jit_map_create();
    f->dump = nsp_jitdump_create(f->map, clock);
    for (size_t at = 0; at < size; at += piece)
        nsp_jitdump_feed(f->dump, f->file.items + at, NSP_MIN(piece, size - at));
    return nsp_jitdump_fault(f->dump, true);
}

static void read_all(struct fixture *f, const struct nsp_jit_clock *clock)
{
    assert_null(read_part(f, clock, f->file.count, f->file.count));
}

static void assert_fault(struct fixture *f, const char *words)
{
    NSP_AUTO_FREE char *fault = read_part(f, &monotonic, f->file.count, 7);
    assert_true(fault && strstr(fault, words));
}

static const char *name_at(const struct fixture *f, uint64_t address, uint64_t ns)
{
    const struct nsp_jit_code *code = nsp_jit_map_find(f->map, address, ns).code;
    return code ? code->function.name : "none";
}

/* Code `i` is loaded at time 100 * i, has line i + 1 from its offset 2 on, and moves 50 later. */
static void write_random(struct fixture *f, uint64_t *random, size_t ends[MOST_CODES])
{
    put_header(f, 0, 0, 0);
    for (uint32_t i = 0; i < MOST_CODES; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%u", i);
        const struct entry entries[] = {{0, 1000, 0, name, 0}, {2, i + 1, 9, "\xff", 0}};
        put_lines(f, 0x1000, entries, 2, test_random(random) % 8);
        begin(f, 3 + 97 * (test_random(random) % 2), 0); /* CLOSE, or one that is unknown. */
        end(f, test_random(random) % 8);
        size_t padding = test_random(random) % 8, before = test_random(random) % 2 * padding;
        put_load(f, UINT64_C(100) * i, 0x1000, 3 + test_random(random) % 60, name, before,
                 padding - before);
        ends[i] = f->file.count;
        begin(f, 1, 100 * i + 50);
        const uint64_t fields[] = {0, 0x2000, 0x1000, 0x2000, 3, i};
        for (size_t field = 0; field < NSP_LENGTH(fields); field++)
            put(f, fields[field], 8);
        end(f, 0);
    }
}

static void what_is_written_is_read_in_either_byte_order(void **state)
{
    (void)state;
    for (uint64_t seed = 0, random = 1; seed < 100; seed++) {
        FIXTURE f = {.swapped = seed % 2};
        size_t ends[MOST_CODES];
        write_random(&f, &random, ends);
        assert_null(read_part(&f, &monotonic, f.file.count, 1 + test_random(&random) % 300));
        for (uint64_t i = 0; i < MOST_CODES; i++) {
            NSP_AUTO_FREE char *name = nsp_format("f%lu", i);
            assert_string_equal(name_at(&f, 0x1000, 100 * i + 99), name);
            struct nsp_jit_hit moved = nsp_jit_map_find(f.map, 0x2002, 100 * i + 149);
            const struct nsp_jit_line *line = nsp_jit_line_at(moved.code, moved.offset);
            assert_string_equal(line->at.file, name);
            assert_int_equal(line->at.line, i + 1);
            for (size_t at = 0; !f.swapped && at < moved.code->size; at++)
                assert_int_equal(moved.code->bytes[at], at + 1);
        }
    }
}

static void a_cut_keeps_the_whole_records(void **state)
{
    (void)state;
    FIXTURE f = {0};
    size_t ends[MOST_CODES], whole = 0;
    write_random(&f, &(uint64_t){5}, ends);
    for (size_t size = 0; size <= ends[5]; size++) {
        NSP_AUTO_FREE char *fault = read_part(&f, &monotonic, size, 64);
        whole += size == ends[whole];
        assert_int_equal(nsp_jit_map_count(f.map), whole);
        if (size + 1 == ends[whole])
            assert_non_null(strstr(fault, "cut off after byte"));
    }
}

static void damage_loses_nothing_before_it(void **state)
{
    (void)state;
    for (uint64_t seed = 0, random = 2; seed < 1500; seed++) {
        FIXTURE f = {0};
        size_t ends[MOST_CODES];
        write_random(&f, &random, ends);
        if (seed % 2)
            memcpy(f.file.items + 16, &(uint32_t){V8}, 4);
        for (unsigned i = 0; i < 20; i++)
            f.file.items[ends[3] + test_random(&random) % (f.file.count - ends[3])] =
                (uint8_t)(test_random(&random) >> 62 ? test_random(&random) : 0);
        free(read_part(&f, &monotonic, f.file.count, 500));
        assert_string_equal(nsp_jit_map_code(f.map, 3)->function.name, "f3");
    }
}

static void faults_are_named(void **state)
{
    (void)state;
    FIXTURE f = {0};
    assert_fault(&f, "it is empty");
    nsp_put_string(&f.file, "1000 10 name");
    assert_fault(&f, "not a jitdump");
    f.file.count = 0;
    put_header(&f, 0, 0, 6);
    assert_fault(&f, "unknown flags, 0x6");
    f.file.count = 0;
    put_header(&f, 0, 0, 0);
    begin(&f, 0, 0);
    end(&f, 8);
    put_load(&f, 0, 0x10, 4, "after", 0, 0);
    assert_fault(&f, "1 damaged record, from byte 40");
    begin(&f, 0, 0);
    assert_fault(&f, "damaged at byte 130");
    assert_string_equal(name_at(&f, 0x10, 0), "after");
}

static void each_clock_is_converted(void **state)
{
    (void)state;
    static const struct {
        uint64_t flags, header;
        struct nsp_jit_clock clock;
        uint64_t second_ns;
        bool estimated;
    } cases[] = {
        {0, 0, {.is_monotonic = true, .ahead_ns = 1000}, 8000, false},
        {1, 0, {.is_monotonic = true, .ticks = 10000, .ns = 800, .ns_per_tick = 0.5}, 300, false},
        {1, 4000, {.is_monotonic = true, .ns_per_tick = 0.5, .begun_ns = 70}, 2570, true},
        {0, 4000, {.begun_ns = 70}, 5070, true},
        {0, 1700000000000000, {.begun_ns = 70}, 4070, true},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        FIXTURE f = {0};
        put_header(&f, 0, cases[i].header, cases[i].flags);
        put_load(&f, 5000, 0x10, 4, "first", 0, 0);
        put_load(&f, 9000, 0x10, 4, "second", 0, 0);
        read_all(&f, &cases[i].clock);
        assert_string_equal(name_at(&f, 0x10, cases[i].second_ns - 1), "first");
        assert_string_equal(name_at(&f, 0x10, cases[i].second_ns), "second");
        assert_int_equal(nsp_jitdump_times_are_estimated(f.dump), cases[i].estimated);
    }
}

static void the_unwind_index_may_come_first_or_last(void **state)
{
    (void)state;
    for (size_t first = 0; first < 2; first++) {
        FIXTURE f = {0};
        put_header(&f, 0, 0, 0);
        begin(&f, 4, 0);
        put(&f, 12, 8);
        put(&f, 4, 8);
        put(&f, 12, 8);
        nsp_put_bytes(&f.file, first ? "\1hdr\4ehframe" : "\4ehframe\1hdr", 12);
        end(&f, 4);
        put_load(&f, 0, 0x10, 11, "with", 0, 0);
        put_load(&f, 0, 0x20, 11, "without", 0, 0);
        read_all(&f, &monotonic);
        const struct nsp_jit_code *code = nsp_jit_map_code(f.map, 0);
        assert_int_equal(code->eh_frame_size, 8);
        assert_memory_equal(code->eh_frame, "\4ehframe", 8);
        assert_int_equal(code->eh_frame_offset, 16 + 4 * first);
        assert_null(nsp_jit_map_code(f.map, 1)->eh_frame);
    }
}

static void v8_names_survive_freed_memory(void **state)
{
    (void)state;
    for (uint64_t seed = 0, random = 3; seed < 2000; seed++) {
        char path[] = "/a/rather/long/folder/main.js", freed[sizeof path];
        size_t length = 2 + test_random(&random) % (sizeof path - 2);
        path[length] = 0;
        memcpy(freed, path, sizeof path);
        for (size_t i = 0; i < NSP_MIN(length, 16); i++)
            freed[i] = (char)(test_random(&random) % 2 ? test_random(&random) % 255 : 0);
        const struct entry entries[] = {
            {0x40, 3, 1, freed, length}, {0x45, 4, 2, "\xff", 0}, {0x49, 5, 3, freed, length}};
        FIXTURE f = {0};
        put_header(&f, V8, 0, 0);
        put_lines(&f, 0x7f1234567000, entries, 3, seed % 8);
        NSP_AUTO_FREE char *name = nsp_format("JS:*f %s:3:1", path);
        put_load(&f, 0, 0x7f1234567000, 16, name, 0, 0);
        read_all(&f, &monotonic);
        const struct nsp_jit_code *code = nsp_jit_map_code(f.map, 0);
        assert_int_equal(code->line_count, 3);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(code->lines[i].offset, entries[i].offset - 0x40);
            assert_int_equal(code->lines[i].at.line, entries[i].line);
            assert_string_equal(code->lines[i].at.file, path);
        }
    }
}

/* Each position is 100 * line + column, and they end with 0. */
static void put_v8_code(struct fixture *f, const char *name, const char *file,
                        const uint32_t *positions)
{
    struct entry entries[16];
    uint32_t count = 0;
    for (; positions[count]; count++)
        entries[count] =
            (struct entry){0x40 + count, positions[count] / 100, positions[count] % 100, file, 0};
    uint64_t address = 0x1000 * (f->index + 1);
    put_lines(f, address, entries, count, 0);
    put_load(f, 0, address, 16, name, 0, 0);
}

static void inlined_javascript_gets_its_own_function_and_file(void **state)
{
    (void)state;
    FIXTURE f = {0};
    put_header(&f, V8, 0, 0);
    put_v8_code(&f, "JS:*run /main.js:1:5", "/main.js",
                (uint32_t[]){105, 203, 707, 809, 303, 404, 303, 909, 606, 0});
    put_v8_code(&f, "JS:^run /main.js:1:5", "/main.js", (uint32_t[]){203, 303, 404, 0});
    put_v8_code(&f, "JS:^mix /lib.js:2:1", "/lib.js", (uint32_t[]){303, 707, 809, 0});
    put_v8_code(&f, "JS:^chance /other.js:6:1", "/other.js", (uint32_t[]){707, 909, 0});
    put_v8_code(&f, "JS:^twin /twin.js:8:1", "/twin.js", (uint32_t[]){909, 0});
    read_all(&f, &monotonic);
    assert_int_equal(nsp_jit_map_code(f.map, 1)->line_count, 0);

    const struct nsp_jit_code *code = nsp_jit_map_code(f.map, 0);
    nsp_jitdump_find_inlining(f.dump, code);
    assert_int_equal(code->frame_count, 1);
    assert_string_equal(code->frames->function.name, "mix");
    for (size_t i = 0; i < code->line_count; i++) {
        bool inlined = i >= 2 && i <= 4;
        assert_int_equal(code->lines[i].frame, inlined ? 0 : NSP_JIT_NO_FRAME);
        assert_string_equal(code->lines[i].at.file, inlined ? "/lib.js" : "/main.js");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_in_either_byte_order),
        cmocka_unit_test(a_cut_keeps_the_whole_records),
        cmocka_unit_test(damage_loses_nothing_before_it),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(each_clock_is_converted),
        cmocka_unit_test(the_unwind_index_may_come_first_or_last),
        cmocka_unit_test(v8_names_survive_freed_memory),
        cmocka_unit_test(inlined_javascript_gets_its_own_function_and_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
