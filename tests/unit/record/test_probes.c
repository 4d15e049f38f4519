/* The roles that options give to the probes of this very program. */
#include "testing.h"

#include <fcntl.h>

#include "nanospan/probe.h"
#include "record/sites/probes.h"
#include "text/text.h"

__attribute__((used)) static void probed(long id)
{
    NSP_TXN_BEGIN(job);
    NSP_PROBE(first);
    NSP_TXN_SUSPEND(job, id);
    NSP_TXN_RESUME(job, id);
    NSP_PROBE(last);
    NSP_TXN_END(job);
}

/* `wanted` has the name, role and transaction of each chosen probe. Consumes the options. */
static void check_entries(struct nsp_record_options *options, const char *wanted)
{
    NSP_AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct nsp_elf *elf = NULL;
    assert_ok(nsp_elf_open(fd, "self", &elf));
    struct nsp_module_probes probes = {0};
    nsp_module_probes_init(&probes, options, elf);
    static const char *const roles[NSP_ROLES] = {[NSP_IS_PROBE] = "probe",
                                                 [NSP_IS_BEGIN] = "begins",
                                                 [NSP_IS_END] = "ends",
                                                 [NSP_IS_SUSPEND] = "suspends",
                                                 [NSP_IS_RESUME] = "resumes"};
    NSP_AUTO_FREE char *found = NULL;
    NSP_EACH (entry, &probes.entries)
        nsp_text_append(&found, "; ", "%s %s %s", entry->probe->name, roles[entry->role],
                        entry->transaction ? entry->transaction : "-");
    assert_string_equal(found, wanted);
    nsp_module_probes_deinit(&probes);
    nsp_elf_destroy(elf);
    nsp_record_options_deinit(options);
}

static void the_macros_give_their_roles(void **state)
{
    (void)state;
    struct nsp_record_options options = {0};
    assert_ok(nsp_globs_add(&options.probes, "job"));
    assert_ok(nsp_globs_add(&options.probes, "last"));
    check_entries(&options, "job:begin begins job; job:suspend suspends job; "
                            "job:resume resumes job; last probe -; job:end ends job");
}

static void each_begin_pairs_with_its_end(void **state)
{
    (void)state;
    struct nsp_record_options options = {0};
    assert_ok(nsp_globs_add(&options.begins, "first"));
    assert_ok(nsp_globs_add(&options.ends, "last"));
    assert_ok(nsp_globs_add(&options.begins, "*:suspend"));
    assert_ok(nsp_globs_add(&options.ends, "*:resume"));
    check_entries(&options, "first begins first..last; job:suspend begins *:suspend..*:resume; "
                            "job:resume ends *:suspend..*:resume; last ends first..last");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_macros_give_their_roles),
        cmocka_unit_test(each_begin_pairs_with_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
