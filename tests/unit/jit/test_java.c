#include "base/bytes.h"
#include "jit/dump_format.h"
#include "jit/java.h"
#include "testing.h"

static void put_method(struct nsp_bytes *bytes, const char *name, const char *file, uint32_t line)
{
    nsp_put_string(bytes, name);
    nsp_put_string(bytes, file);
    nsp_put_fixed(bytes, line, 4);
}

/* A.a calls B.b at line 11, which calls C.c at line 22. The lines lie in A.a and in C.c. */
static void put_inlining(struct nsp_bytes *bytes, uint32_t second_parent, uint32_t second_line_copy)
{
    nsp_put_fixed(bytes, NSP_JITDUMP_INLINING, 4);
    nsp_put_fixed(bytes, 3, 4);
    put_method(bytes, "A.a", "A.java", 10);
    put_method(bytes, "B.b", "B.java", 20);
    put_method(bytes, "C.c", "", 30);
    const uint32_t rest[] = {2,  1,          UINT32_MAX,      11, 2, second_parent,
                             22, UINT32_MAX, second_line_copy};
    nsp_put_bytes(bytes, rest, sizeof rest);
}

struct reading {
    struct nsp_jit_code code;
    struct nsp_jit_line lines[2];
    struct nsp_jit_frames frames;
};

static bool read_part(const struct nsp_bytes *bytes, size_t size, struct reading *reading)
{
    *reading = (struct reading){.lines = {{.frame = NSP_JIT_NO_FRAME}, {.frame = NSP_JIT_NO_FRAME}},
                                .frames = reading->frames};
    struct nsp_jit_fields fields = {nsp_reader_over(bytes->items, size), false};
    struct nsp_jit_lines lines = {reading->lines, 2, 2};
    return nsp_java_read_inlining(&fields, &reading->code, &lines, &reading->frames);
}

static void each_call_is_under_its_callers_file(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    put_inlining(&bytes, 0, 1);
    struct reading reading = {0};
    assert_true(read_part(&bytes, bytes.count, &reading));
    assert_int_equal(reading.code.kind, NSP_JIT_JAVA);
    assert_int_equal(reading.code.function.declared.line, 10);
    assert_int_equal(reading.code.frame_count, 2);
    assert_string_equal(reading.frames.items[0].call.file, "A.java");
    assert_string_equal(reading.frames.items[1].function.name, "C.c");
    assert_string_equal(reading.frames.items[1].call.file, "B.java");
    assert_int_equal(reading.frames.items[1].call.line, 22);
    assert_string_equal(reading.lines[0].at.file, "A.java");
    assert_int_equal(reading.lines[1].frame, 1);
    assert_null(reading.lines[1].at.file);
    NSP_RELEASE(&reading.frames);
}

static void damage_changes_nothing(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
    struct reading reading = {0};
    put_inlining(&bytes, 0, 1);
    for (size_t size = 4; size < bytes.count; size++) {
        assert_false(read_part(&bytes, size, &reading));
        assert_int_equal(reading.code.frame_count, 0);
        assert_int_equal(reading.lines[1].frame, NSP_JIT_NO_FRAME);
    }
    for (uint32_t own_parent = 0; own_parent < 2; own_parent++) {
        bytes.count = 0;
        put_inlining(&bytes, own_parent, own_parent ? 1 : 2);
        assert_false(read_part(&bytes, bytes.count, &reading));
    }
    NSP_RELEASE(&reading.frames);
}

static void a_late_unload_spares_the_stub_that_took_the_place(void **state)
{
    (void)state;
    struct nsp_jit_map *map = nsp_jit_map_create();
    struct nsp_jit_code code = {
        .function = {.name = "A.a"}, .kind = NSP_JIT_JAVA, .address = 0x1000, .size = 64};
    nsp_jit_map_load(map, 10, &code);
    nsp_java_unload(map, 20, 0x1000);
    assert_non_null(nsp_jit_map_find(map, 0x1008, 15).code);
    assert_null(nsp_jit_map_find(map, 0x1008, 25).code);
    code.kind = NSP_JIT_PLAIN;
    nsp_jit_map_load(map, 30, &code);
    nsp_java_unload(map, 40, 0x1000);
    assert_non_null(nsp_jit_map_find(map, 0x1008, 45).code);
    nsp_jit_map_destroy(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_is_under_its_callers_file),
        cmocka_unit_test(damage_changes_nothing),
        cmocka_unit_test(a_late_unload_spares_the_stub_that_took_the_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
