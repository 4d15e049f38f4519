/* tests/e2e/test_arguments.py holds the places against what programs really pass. */
#include "testing.h"

#include "binary/places.h"
#include "samples.h"

static int set_up(void **state)
{
    int status = scratch_enter(state);
    sample_write("a.cc", "enum E { A, B };\n"
                         "struct S { int a : 3; float b[2]; S *c; S(const S &); };\n"
                         "struct T { long double a; union { E e; char c; } u; };\n"
                         "extern \"C\" T shifted(S, T, E e, const char *s, double d, __int128 i)\n"
                         "{ return {d * i + *s, {e}}; }\n"
                         "__attribute__((noinline)) static int cloned(int *p, int n, int m)\n"
                         "{ return *p * n + m; }\n"
                         "int main(int n, char **) { return cloned(&n, 7, n + 1); }\n");
    return status;
}

static struct nsp_prototype *prototype_of(const struct nsp_elf *elf, const char *part)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    struct nsp_debug_info *info = nsp_debug_info_open_with_locations(elf);
    struct nsp_prototype *prototype = NULL;
    NSP_EACH (symbol, &symbols)
        if (!prototype && strstr(symbol->name, part))
            prototype = nsp_prototype_of_definition(info, symbol, 0);
    nsp_debug_info_destroy(info);
    assert_non_null(prototype);
    return prototype;
}

static void hidden_pointers_shift_the_rest(void **state)
{
    (void)state;
    static const uint64_t expected[] = {NSP_DWARF_RDX, NSP_DWARF_RCX, NSP_DWARF_XMM0, NSP_DWARF_R8,
                                        NSP_DWARF_R9};
    sample_run("g++ -g a.cc -o a");
    AUTO_ELF *elf = sample_open("a");
    struct nsp_prototype *prototype = prototype_of(elf, "shifted");
    assert_int_equal(prototype->arguments.count, NSP_LENGTH(expected));
    for (size_t i = 0; i < NSP_LENGTH(expected); i++)
        assert_int_equal(prototype->arguments.items[i].operand, expected[i]);
    nsp_prototype_destroy(prototype);
}

static void clone_is_read_from_locations_that_an_earlier_reader_hid(void **state)
{
    (void)state;
    sample_run("g++ -O3 -g -gz a.cc -o a");
    AUTO_ELF *elf = sample_open("a");
    nsp_debug_info_destroy(nsp_debug_info_open(elf));
    struct nsp_prototype *prototype = prototype_of(elf, "cloned");
    assert_int_equal(prototype->signature.parameters.items[0].type, NSP_TYPE_UNKNOWN);
    assert_int_equal(prototype->signature.results.items[0].type, NSP_TYPE_UNKNOWN);
    assert_int_equal(prototype->arguments.count, 2);
    assert_int_equal(prototype->arguments.items[0].kind, NSP_CONSTANT);
    assert_int_equal(prototype->arguments.items[0].operand, 7);
    assert_int_equal(prototype->arguments.items[1].operand, NSP_DWARF_RSI);
    nsp_prototype_destroy(prototype);
}

/* The runtime follows these without a check of its own. */
static void check_places(const struct nsp_elf *elf)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    struct nsp_debug_info *info = nsp_debug_info_open_with_locations(elf);
    NSP_EACH (symbol, &symbols) {
        struct nsp_prototype *prototype =
            info ? nsp_prototype_of_definition(info, symbol, 0) : NULL;
        if (!prototype)
            continue;
        assert_in_range(prototype->arguments.count, 0, 2 * NSP_MOST_PARAMETERS);
        NSP_EACH (place, &prototype->arguments)
            assert_true(place->kind == NSP_CONSTANT ||
                        (place->kind == NSP_ON_STACK ? place->operand < 1 << 21
                                                     : nsp_register_rank(place->operand)));
        nsp_prototype_destroy(prototype);
    }
    nsp_debug_info_destroy(info);
}

static void damage_gives_no_wild_place(void **state)
{
    (void)state;
    sample_run("g++ -O3 -g a.cc -o a");
    sample_damage("a", ".debug_info", check_places);
    sample_damage("a", ".debug_abbrev", check_places);
    sample_damage("a", ".debug_loc", check_places);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hidden_pointers_shift_the_rest),
        cmocka_unit_test(clone_is_read_from_locations_that_an_earlier_reader_hid),
        cmocka_unit_test(damage_gives_no_wild_place),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
