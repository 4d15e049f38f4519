#include "samples.h"

#include "binary/relocations.h"

enum {
    TABLE_LENGTH = 150
}; /* More than two RELR bitmaps' worth. */

static const char source[] = "int puts(const char *);\n"
                             "static int local(void) { return 1; }\n"
                             "int global(void) { return 2; }\n"
                             "__attribute__((section(\"pointers\"))) void *table[150] = {[0 ... "
                             "147] = local, table, global};\n"
                             "int main(void) { return puts(\"hello\") + global(); }\n";

static int set_up(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_write("a.c", source);
    return 0;
}

static void assert_table_is_found(const char *flags)
{
    sample_run("gcc %s a.c -o a", flags);
    AUTO_ELF *elf = sample_open("a");
    NSP_AUTO_VECTOR struct nsp_code_pointers pointers = {0};
    nsp_code_pointers_read(elf, &pointers);
    struct nsp_range table;
    assert_true(nsp_elf_section(elf, "pointers", &table));
    uint64_t targets[TABLE_LENGTH] = {0}, local = sample_address(elf, "local");
    NSP_EACH (pointer, &pointers) {
        assert_null(nsp_ranges_find(&elf->code, pointer->slot));
        if (nsp_range_holds(table, pointer->slot))
            targets[(pointer->slot - table.start) / 8] = pointer->target;
    }
    for (size_t i = 0; i < TABLE_LENGTH - 2; i++)
        assert_int_equal(targets[i], local);
    assert_int_equal(targets[TABLE_LENGTH - 2], 0);
    assert_int_equal(targets[TABLE_LENGTH - 1], sample_address(elf, "global"));
}

static void code_pointers_are_found_however_linked(void **state)
{
    (void)state;
    assert_table_is_found("-fPIE -pie");
    assert_table_is_found("-fPIE -pie -Wl,-z,pack-relative-relocs");
    assert_table_is_found("-fPIC -shared");
    assert_table_is_found("-fPIE -static-pie");
    assert_table_is_found("-fno-pie -no-pie");
    assert_table_is_found("-fno-pie -static -Wl,-z,noseparate-code");
}

/* How many PLT entries lead to `name`. */
static int count_entries(const struct nsp_elf *elf, struct nsp_ranges *plt, const char *name,
                         uint64_t definition)
{
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_imports_read(elf, &imports);
    int count = 0;
    NSP_EACH (range, plt) {
        for (uint64_t address = range->start; address < range->end; address++) {
            uint64_t slot = nsp_plt_slot(elf, address);
            const struct nsp_import *import = nsp_imports_find(&imports, slot);
            assert_int_equal(import != NULL, slot != 0);
            count += import && !strcmp(import->name, name) && import->definition == definition;
        }
    }
    return count;
}

static void assert_plt_is_followed(const char *flags)
{
    sample_run("gcc -fPIC -shared %s a.c -o a.so", flags);
    AUTO_ELF *elf = sample_open("a.so");
    AUTO_ELF *bare = sample_open_without_sections("a.so");
    assert_int_equal(count_entries(elf, &elf->plt, "puts", 0), 1);
    assert_int_equal(count_entries(bare, &elf->plt, "puts", 0), 1);
    assert_int_equal(count_entries(elf, &elf->plt, "global", sample_address(elf, "global")), 1);
    assert_int_equal(nsp_plt_slot(elf, sample_address(elf, "main")), 0);
}

static void plt_entries_lead_to_imports(void **state)
{
    (void)state;
    assert_plt_is_followed("");
    assert_plt_is_followed("-Wl,-z,now");
    assert_plt_is_followed("-fcf-protection -Wl,-z,ibtplt");
}

static void lld_plt_entries_lead_to_imports(void **state)
{
    (void)state;
    sample_require("ld.lld");
    assert_plt_is_followed("-fuse-ld=lld");
}

static void check_invariants(const struct nsp_elf *elf)
{
    NSP_AUTO_VECTOR struct nsp_code_pointers pointers = {0};
    NSP_AUTO_VECTOR struct nsp_imports imports = {0};
    nsp_code_pointers_read(elf, &pointers);
    NSP_EACH (pointer, &pointers)
        assert_non_null(nsp_ranges_find(&elf->code, pointer->target));
    nsp_imports_read(elf, &imports);
    NSP_EACH (import, &imports)
        assert_true(strlen(import->name) < 4096 && nsp_imports_find(&imports, import->slot));
    assert_int_equal(nsp_plt_slot(elf, elf->extent.end), 0);
}

static void damage_keeps_the_invariants(void **state)
{
    (void)state;
    sample_run("gcc -fPIC -shared -Wl,-z,pack-relative-relocs a.c -o a.so && gcc -no-pie a.c -o a");
    sample_damage("a.so", NULL, check_invariants);
    sample_damage("a.so", ".rel", check_invariants);
    sample_damage("a.so", ".dyn", check_invariants);
    sample_damage("a", NULL, check_invariants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_pointers_are_found_however_linked),
        cmocka_unit_test(plt_entries_lead_to_imports),
        cmocka_unit_test(lld_plt_entries_lead_to_imports),
        cmocka_unit_test(damage_keeps_the_invariants),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
