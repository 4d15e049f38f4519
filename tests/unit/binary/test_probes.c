#include "samples.h"

#include "binary/probes.h"
#include "trace/catalog.h"

#define AUTO_PROBES NSP_CLEANUP(nsp_probes_release) struct nsp_probes

/* Two files whose probes have one name and line, in a folder whose name would upset an asm. */
static int build_sample(void **state)
{
    if (scratch_enter(state))
        return -1;
    sample_run("mkdir '100%%{x}'");
    sample_write("100%{x}/a.c", "#include <nanospan/probe.h>\n"
                                "void a(int n) { NSP_PROBE_DATA(hit, n % 3, ',', (n, 0.5)); }\n"
                                "int main(void) { NSP_TXN_SUSPEND(job, &a); }\n");
    sample_write("b.c", "#include <nanospan/probe.h>\n"
                        "void b(void) { NSP_PROBE(hit); }\n");
    NSP_AUTO_FREE char *root = nsp_strdup(__FILE__);
    *strstr(root, "tests/unit/binary/") = '\0';
    sample_run("gcc -O1 '-I%sinclude' '100%%{x}/a.c' b.c -o sample", root);
    return 0;
}

static void probes_have_what_the_source_says(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("sample");
    AUTO_PROBES probes = {0};
    nsp_probes_read(elf, &probes);
    assert_int_equal(probes.count, 3);
    const struct nsp_probe *a = &probes.items[0], *job = &probes.items[1], *b = &probes.items[2];
    assert_string_equal(a->file, "100%{x}/a.c");
    assert_string_equal(b->file, "b.c");
    assert_int_equal(b->address, sample_address(elf, "b"));
    assert_false(nsp_probe_is_copy(a, b));

    const struct nsp_parameter *data = a->signature.parameters.items;
    assert_string_equal(data[0].name, "n % 3");
    assert_string_equal(data[1].name, "','");
    assert_string_equal(data[2].name, "(n, 0.5)");
    assert_int_equal(data[0].type, NSP_TYPE_SIGNED);
    assert_int_equal(data[2].type, NSP_TYPE_REAL);

    assert_string_equal(job->name, "job:suspend");
    assert_int_equal(job->line, 3);
    assert_int_equal(job->role, NSP_IS_SUSPEND);
    assert_int_equal(job->signature.parameters.items[0].type, NSP_TYPE_POINTER);
}

static void check_sound(const struct nsp_elf *elf)
{
    AUTO_PROBES probes = {0};
    nsp_probes_read(elf, &probes);
    NSP_EACH (probe, &probes) {
        assert_non_null(nsp_ranges_find(&elf->code, probe->address));
        assert_true(probe == probes.items || probe[-1].address < probe->address);
        size_t known = 0;
        NSP_EACH (datum, &probe->signature.parameters)
            known += datum->type != NSP_TYPE_UNKNOWN;
        assert_int_equal(known, probe->operands.count);
    }
}

static void damaged_notes_give_only_sound_probes(void **state)
{
    (void)state;
    sample_damage("sample", ".note.", check_sound);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(probes_have_what_the_source_says),
        cmocka_unit_test(damaged_notes_give_only_sound_probes),
    };
    return cmocka_run_group_tests(tests, build_sample, scratch_leave);
}
