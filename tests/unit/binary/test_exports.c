#include "testing.h"

#include "binary/exports.h"
#include "binary/relocations.h"
#include "samples.h"

static int set_up(void **state)
{
    int status = scratch_enter(state);
    sample_write("lib.c", "int puts(const char *);\n"
                          "int old(void) { return 1; }\n"
                          "int new(void) { return puts(\"\"); }\n"
                          "__asm__(\".symver old, f@V1; .symver new, f@@V2\");\n");
    sample_write("lib.map", "V1 {}; V2 {};\n");
    sample_run("gcc -shared -fPIC -Wl,--version-script=lib.map lib.c -o lib.so");
    return status;
}

static void versions_choose_among_namesakes(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("lib.so");
    NSP_CLEANUP(nsp_exports_deinit) struct nsp_exports exports;
    nsp_exports_init(&exports, elf);
    assert_int_equal(nsp_exports_find(&exports, "f", "V1")->address, sample_address(elf, "old"));
    assert_int_equal(nsp_exports_find(&exports, "f", "V2")->address, sample_address(elf, "new"));
    assert_int_equal(nsp_exports_find(&exports, "f", "")->address, sample_address(elf, "new"));
    assert_null(nsp_exports_find(&exports, "f", "V3"));
    assert_null(nsp_exports_find(&exports, "puts", ""));
    assert_non_null(nsp_exports_find(&exports, "old", "V3")); /* It has no version to differ. */
}

static void imports_name_the_version_they_need(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("lib.so");
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(elf, &imports);
    const char *version = "";
    NSP_EACH (import, &imports)
        version = strcmp(import->name, "puts") ? version : import->version;
    assert_string_equal(version, "GLIBC_2.2.5");
}

static void read_all(const struct nsp_elf *elf)
{
    NSP_CLEANUP(nsp_exports_deinit) struct nsp_exports exports;
    nsp_exports_init(&exports, elf);
    NSP_EACH (export, &exports)
        if (export->is_default)
            assert_non_null(nsp_exports_find(&exports, export->symbol.name, export->version));
}

static void damage_is_survived(void **state)
{
    (void)state;
    sample_damage("lib.so", ".gnu.version", read_all);
    sample_damage("lib.so", ".dyn", read_all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_choose_among_namesakes),
        cmocka_unit_test(imports_name_the_version_they_need),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
