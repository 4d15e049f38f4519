#include "base/bytes.h"
#include "jvm/layout.h"
#include "jvm/names.h"
#include "testing.h"

static void expect(char *found, const char *wanted)
{
    assert_string_equal(found, wanted);
    free(found);
}

static void symbols_and_signatures_give_one_spelling(void **state)
{
    (void)state;
    expect(nsp_java_method_name("java/util/HashMap", "put"), "java.util.HashMap.put");
    expect(nsp_java_method_name("java/util/HashMap;", "<init>"), "java.util.HashMap.<init>");
    expect(nsp_java_method_name("a/B$$Lambda+0x00007f0001000a00", "run"), "a.B$$Lambda.run");
    expect(nsp_java_method_name("a/B$$Lambda$226+0x0000000800c01000", "run"), "a.B$$Lambda.run");
    expect(nsp_java_method_name("a/B$$Lambda$7", "run"), "a.B$$Lambda.run");
    expect(nsp_java_method_name("a/B$7", "run"), "a.B$7.run");
    expect(nsp_java_method_name("a/B$$Lambda.0x00007f0001000a00;", "run"), "a.B$$Lambda.run");
    expect(nsp_java_file_name("java/util/Map$Entry", "Map.java"), "java/util/Map.java");
    expect(nsp_java_file_name("Main;", "Main.java"), "Main.java");
    expect(nsp_java_file_name("a/Script", "/src/a/script.groovy"), "/src/a/script.groovy");
}

static void names_become_utf8(void **state)
{
    (void)state;
    expect(nsp_java_method_name("Größe", "\xed\xa0\xb5\xed\xb1\xa5"), "Größe.\U0001d465");
    expect(nsp_java_method_name("A", "\xed\xa0\xb5\xed"), "A.\xed\xa0\xb5\xed");
}

/* As the Pack200 specification has UNSIGNED5, with `excluded` byte values left out. */
static void put_number(struct nsp_bytes *bytes, uint32_t value, unsigned excluded)
{
    uint32_t low = 192 - excluded;
    for (int i = 0; i < 4 && value >= low; i++, value = (value - low) / 64)
        nsp_put_fixed(bytes, excluded + low + (value - low) % 64, 1);
    nsp_put_fixed(bytes, excluded + value, 1);
}

static void compressed_numbers_come_back(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (unsigned round = 0; round < 10000; round++) {
        uint32_t value = (uint32_t)test_random(&seed) >> test_random(&seed) % 32;
        NSP_AUTO_VECTOR struct nsp_bytes bytes = {0};
        put_number(&bytes, value, round % 2);
        struct nsp_reader reader = nsp_reader_over(bytes.items, bytes.count);
        assert_int_equal(nsp_jvm_read_number(&reader, round % 2), value);
        assert_int_equal(reader.offset, bytes.count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_and_signatures_give_one_spelling),
        cmocka_unit_test(names_become_utf8),
        cmocka_unit_test(compressed_numbers_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
