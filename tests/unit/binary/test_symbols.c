#include "samples.h"

#include <stdio.h>

#include "binary/symbols.h"

static const char source[] =
    "__attribute__((used)) static int hidden(void) { return 1; }\n"
    "int __inner(void) { return 2; }\n"
    "int outer(void) __attribute__((weak, alias(\"__inner\")));\n"
    "int retired(void) __attribute__((alias(\"__inner\")));\n"
    "__asm__(\".symver retired, old@V1, remove\");\n"
    "static void *choose(void) { return hidden; }\n"
    "int chosen(void) __attribute__((ifunc(\"choose\")));\n"
    "int variable = 1;\n"
    "__asm__(\".text; a: .type labelled, @function; labelled: ret; .size labelled, 1;\"\n"
    "        \".type table, @object; table: .long 0\");\n";

static int set_up(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_write("a.c", source);
    sample_write("versions", "V1 { global: *; };");
    sample_run("gcc -shared -fPIC a.c -Wl,--version-script=versions,--hash-style=gnu -o a.so");
    return 0;
}

/* A zeroed symbol if there is none. */
static struct nsp_symbol find(const struct nsp_elf *elf, bool exported_only, const char *name)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, exported_only, &symbols);
    NSP_EACH (symbol, &symbols)
        if (!strcmp(symbol->name, name))
            return *symbol;
    return (struct nsp_symbol){0};
}

static void assert_aliases(const struct nsp_elf *elf, const char *name, const char *start)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    NSP_AUTO_VECTOR struct nsp_bytes names = {0};
    nsp_symbols_read(elf, false, &symbols);
    uint64_t address = sample_address(elf, name);
    NSP_EACH (symbol, &symbols) {
        if (symbol->address == address) {
            nsp_put_bytes(&names, symbol->name, strlen(symbol->name));
            nsp_put_fixed(&names, ' ', 1);
        }
    }
    nsp_put_string(&names, "(end)");
    if (!nsp_starts_with((char *)names.items, start))
        fail_msg("wanted %s, got %s", start, (char *)names.items);
}

static void check_invariants(const struct nsp_elf *elf)
{
    NSP_AUTO_VECTOR struct nsp_symbols symbols = {0};
    nsp_symbols_read(elf, false, &symbols);
    NSP_EACH (symbol, &symbols) {
        assert_true(strlen(symbol->name) && nsp_ranges_find(&elf->code, symbol->address));
        assert_true(symbol == symbols.items || symbol[-1].address <= symbol->address);
        for (const struct nsp_symbol *alias = symbol + 1;
             alias < symbols.items + symbols.count && alias->address == symbol->address; alias++)
            assert_string_not_equal(alias->name, symbol->name);
    }
}

static void kinds_are_told_apart(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("a.so");
    check_invariants(elf);
    assert_true(find(elf, false, "hidden").is_function);
    assert_true(find(elf, true, "chosen").is_resolver && find(elf, true, "chosen").is_function);
    assert_true(find(elf, false, "table").is_object && !find(elf, false, "a").is_function);
    assert_int_equal(find(elf, false, "labelled").size, 1);
    assert_null(find(elf, true, "hidden").name);
    assert_null(find(elf, false, "variable").name);
}

static void familiar_alias_comes_first_without_versions(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("a.so");
    assert_aliases(elf, "__inner", "outer __inner old (end)");
    assert_aliases(elf, "a", "labelled a (end)");
}

static void libc_has_its_usual_names(void **state)
{
    (void)state;
    static const char *const names[] = {"malloc", "free", "printf", "strchr", "memcmp", "open"};
    AUTO_ELF *libc = sample_open_libc();
    check_invariants(libc);
    for (size_t i = 0; i < NSP_LENGTH(names); i++) {
        char first[16];
        snprintf(first, sizeof first, "%s ", names[i]);
        assert_aliases(libc, names[i], first);
    }
}

static void exports_are_found_without_sections(void **state)
{
    (void)state;
    sample_run("gcc -shared -fPIC a.c -Wl,--version-script=versions,--hash-style=sysv -o sysv.so");
    for (int sysv = 0; sysv < 2; sysv++) {
        const char *path = sysv ? "sysv.so" : "a.so";
        AUTO_ELF *whole = sample_open(path);
        AUTO_ELF *bare = sample_open_without_sections(path);
        NSP_AUTO_VECTOR struct nsp_symbols expected = {0};
        nsp_symbols_read(whole, true, &expected);
        assert_int_equal(expected.count, 4);
        NSP_EACH (symbol, &expected)
            assert_int_equal(find(bare, false, symbol->name).address, symbol->address);
    }
}

static bool has_local_symbols(const char *path)
{
    AUTO_ELF *elf = sample_open(path);
    return find(elf, false, "hidden").name != NULL;
}

static void debug_link_is_followed_only_to_the_right_file(void **state)
{
    (void)state;
    for (int with_id = 0; with_id < 2; with_id++) {
        const char *build = "gcc -shared -fPIC a.c -Wl,--version-script=versions,--build-id=";
        const char *id = with_id ? "sha1" : "none";
        sample_run("rm -rf .debug && %s%s -o b.so && objcopy --only-keep-debug b.so b.debug && "
                   "objcopy --strip-all --add-gnu-debuglink=b.debug b.so",
                   build, id);
        assert_true(has_local_symbols("b.so"));
        sample_run("mkdir .debug && mv b.debug .debug && cp b.so b.debug");
        assert_true(has_local_symbols("b.so"));
        sample_run("%s%s -O1 -o .debug/b.debug", build, id);
        assert_false(has_local_symbols("b.so"));
    }
    sample_damage("b.so", ".gnu_debuglink", check_invariants);
}

static void debug_file_is_found_by_build_id(void **state)
{
    (void)state;
    AUTO_ELF *libc = sample_open_libc();
    char path[256];
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", libc->build_id,
             libc->build_id + 2);
    bool installed = !access(path, R_OK);
    assert_null(find(libc, true, "_int_malloc").name);
    assert_true(!installed || find(libc, false, "_int_malloc").is_function);
}

static void damage_keeps_the_invariants(void **state)
{
    (void)state;
    static const char *const targets[] = {NULL, ".dyn", ".symtab", ".strtab", ".gnu."};
    for (size_t i = 0; i < NSP_LENGTH(targets); i++)
        sample_damage("a.so", targets[i], check_invariants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_are_told_apart),
        cmocka_unit_test(familiar_alias_comes_first_without_versions),
        cmocka_unit_test(libc_has_its_usual_names),
        cmocka_unit_test(exports_are_found_without_sections),
        cmocka_unit_test(debug_link_is_followed_only_to_the_right_file),
        cmocka_unit_test(debug_file_is_found_by_build_id),
        cmocka_unit_test(damage_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
