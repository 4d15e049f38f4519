#include "samples.h"

#include <limits.h>

#include "binary/debug_info.h"
#include "binary/symbols.h"

/* `first` starts with code that is inlined from the header. */
static const char header[] =
    "static inline __attribute__((always_inline)) int helper(volatile int *p) { return *p * 3; }\n"
    "__attribute__((noinline)) inline int shared(volatile int *p) { return *p + 7; }\n";
static const char first_source[] =
    "#include \"include/a.h\"\n"
    "#define KEEP __attribute__((noinline, used))\n"
    "namespace ns { struct Type { int method(volatile int *); }; }\n"
    "KEEP int first(volatile int *p) { return helper(p); }\n"
    "KEEP int ns::Type::method(volatile int *p) { return shared(p) + 1; }\n"
    "int second(volatile int *p);\n"
    "int main(int n, char **) {\n"
    "    struct Local { KEEP static int nested(volatile int *p) { return *p - 5; } };\n"
    "    return first(&n) + second(&n) + Local::nested(&n) + ns::Type().method(&n); }\n";
static const char second_source[] = "#include \"include/a.h\"\n"
                                    "__attribute__((noinline, used)) int second(volatile int *p) { "
                                    "return helper(p) + shared(p); }\n";

static int set_up(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_run("mkdir include");
    sample_write("include/a.h", header);
    sample_write("a.cc", first_source);
    sample_write("b.cc", second_source);
    return 0;
}

/* Checks every symbol whose name holds `part`. */
static void assert_located(const char *part, const char *file, uint32_t line)
{
    AUTO_ELF *elf = sample_open("a");
    struct nsp_debug_info *info = nsp_debug_info_open(elf);
    assert_non_null(info);
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    char expected[PATH_MAX];
    assert_non_null(realpath(file, expected));
    int matches = 0;
    NSP_EACH (symbol, &symbols) {
        const char *found_file = NULL;
        uint32_t found_line = 0;
        if (!strstr(symbol->name, part))
            continue;
        if (!nsp_debug_info_locate(info, symbol->address, &found_file, &found_line))
            fail_msg("%s is not located", symbol->name);
        assert_string_equal(found_file, expected);
        assert_int_equal(found_line, line);
        matches++;
    }
    if (!matches)
        fail_msg("no symbol holds %s", part);
    nsp_debug_info_destroy(info);
}

static void assert_all_located(void)
{
    assert_located("5first", "a.cc", 4);
    assert_located("6method", "a.cc", 5);
    assert_located("6nested", "a.cc", 8);
    assert_located("6second", "b.cc", 2);
    assert_located("6shared", "include/a.h", 2);
}

static void assert_located_with(const char *command)
{
    print_message("%s\n", command);
    sample_run("%s a.cc b.cc -o a", command);
    assert_all_located();
}

static void gcc_functions_are_located(void **state)
{
    (void)state;
    assert_located_with("g++ -O0 -gdwarf-5");
    assert_located_with("g++ -O2 -gdwarf-5 -gz");
    assert_located_with("g++ -O2 -gdwarf-5 -gdwarf64");
    assert_located_with("g++ -O2 -gdwarf-4 -gz=zlib-gnu");
    assert_located_with("g++ -O2 -gdwarf-3 -ffunction-sections -Wl,--gc-sections");
    assert_located_with("g++ -O2 -g -flto");
    assert_located_with("g++ -O2 -g -gsplit-dwarf");
}

static void clang_functions_are_located(void **state)
{
    (void)state;
    sample_require("clang++");
    assert_located_with("clang++ -O2 -gdwarf-5");
    assert_located_with("clang++ -O2 -gdwarf-4");
    assert_located_with("clang++ -O2 -gline-tables-only");
    sample_require("ld.lld");
    assert_located_with("clang++ -O2 -g -flto -fuse-ld=lld");
}

static void rust_functions_are_located(void **state)
{
    (void)state;
    sample_require("rustc");
    sample_write("a.rs",
                 "struct Counter(usize);\n"
                 "impl Counter { #[inline(never)]\n"
                 "    fn tripled(&self) -> usize { self.0.wrapping_mul(3) } }\n"
                 "fn main() { println!(\"{}\", Counter(std::env::args().len()).tripled()); }\n");
    sample_run("rustc -O -g a.rs -o a");
    assert_located("7tripled", "a.rs", 3);
}

static void assembly_is_located_by_its_first_instruction(void **state)
{
    (void)state;
    sample_write("a.s", ".globl routine\nroutine:\n  ret\n.section .note.GNU-stack\n");
    sample_run("gcc -g -shared a.s -o a");
    assert_located("routine", "a.s", 3);
}

static void separate_file_is_used_and_may_be_missing(void **state)
{
    (void)state;
    sample_run("g++ -O2 -g a.cc b.cc -o a && "
               "objcopy --only-keep-debug --compress-debug-sections a a.debug && "
               "objcopy --strip-all --add-gnu-debuglink=a.debug a");
    assert_all_located();
    sample_run("rm a.debug");
    AUTO_ELF *elf = sample_open("a");
    assert_null(nsp_debug_info_open(elf));
}

struct tally {
    int asked, in_first, in_second, elsewhere;
};

static bool want_helper(void *context, const char *name)
{
    bool wanted = strstr(name, "helper") != NULL;
    ((struct tally *)context)->asked += wanted;
    return wanted;
}

static void count_copy(void *context, const char *name, const char *host)
{
    struct tally *tally = context;
    assert_non_null(strstr(name, "helper"));
    if (!strcmp(host, "_Z5firstPVi"))
        tally->in_first++;
    else if (!strcmp(host, "_Z6secondPVi"))
        tally->in_second++;
    else
        tally->elsewhere++;
}

static void inlined_copies_name_their_hosts(void **state)
{
    (void)state;
    sample_run("g++ -O2 -g -gz a.cc b.cc -o a");
    AUTO_ELF *elf = sample_open("a");
    /* The second time, the sections are already decompressed. */
    for (int time = 0; time < 2; time++) {
        struct nsp_debug_info *info = nsp_debug_info_open(elf);
        struct tally tally = {0}, expected = {.asked = 1, .in_first = 1, .in_second = 1};
        assert_non_null(info);
        nsp_debug_info_find_inlined(info, want_helper, count_copy, &tally);
        assert_memory_equal(&tally, &expected, sizeof tally);
        nsp_debug_info_destroy(info);
    }
}

static void check_invariants(const struct nsp_elf *elf)
{
    struct nsp_debug_info *info = nsp_debug_info_open(elf);
    if (!info)
        return;
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    const char *file = NULL;
    uint32_t line = 0;
    NSP_EACH (symbol, &symbols)
        if (nsp_debug_info_locate(info, symbol->address, &file, &line))
            assert_true(strlen(file) && line);
    assert_false(nsp_debug_info_locate(info, UINT64_MAX, &file, &line));
    nsp_debug_info_find_inlined(info, want_helper, count_copy, &(struct tally){0});
    nsp_debug_info_destroy(info);
}

static void damage_keeps_the_invariants(void **state)
{
    (void)state;
    for (int version = 4; version <= 5; version++) {
        sample_run("g++ -O2 -gdwarf-%d a.cc b.cc -o a", version);
        sample_damage("a", NULL, check_invariants);
        sample_damage("a", ".debug_", check_invariants);
        sample_damage("a", ".debug_line", check_invariants);
    }
    sample_run("objcopy --compress-debug-sections a");
    sample_damage("a", ".debug_", check_invariants);
}

/* The sed turns the unit's DW_AT_ranges into an attribute that says nothing of its code. */
static void unit_without_ranges_is_found_by_its_functions(void **state)
{
    (void)state;
    sample_require("clang++");
    sample_run("clang++ -O0 -gdwarf-4 -S a.cc && sed -i '0,/.*# DW_AT_ranges/s//.byte 11/' a.s &&"
               " clang++ -O0 -gdwarf-4 a.s b.cc -o a");
    assert_located("5first", "a.cc", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gcc_functions_are_located),
        cmocka_unit_test(clang_functions_are_located),
        cmocka_unit_test(unit_without_ranges_is_found_by_its_functions),
        cmocka_unit_test(rust_functions_are_located),
        cmocka_unit_test(assembly_is_located_by_its_first_instruction),
        cmocka_unit_test(separate_file_is_used_and_may_be_missing),
        cmocka_unit_test(inlined_copies_name_their_hosts),
        cmocka_unit_test(damage_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
