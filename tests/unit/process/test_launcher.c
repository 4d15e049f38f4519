#include "process/launcher.h"

#include "testing.h"

/* `settings` are NAME=VALUE with blanks between, and become the whole environment. */
static bool read_from(const char *settings, struct nsp_launcher *launcher)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(settings);
    char *rest = NULL;
    for (char *setting = strtok_r(copy, " ", &rest); setting; setting = strtok_r(NULL, " ", &rest))
        putenv(setting);
    bool is_launched = nsp_launcher_read(launcher);
    clearenv();
    return is_launched;
}

#define STEP "SLURM_JOB_ID=5 SLURM_STEP_NUM_TASKS=4 "

static void the_innermost_launcher_counts(void **state)
{
    (void)state;
    const struct {
        const char *settings;
        uint32_t rank, size;
    } cases[] = {
        {STEP "SLURM_PROCID=3", 3, 4},
        {STEP "SLURM_PROCID=3 OMPI_COMM_WORLD_RANK=40 OMPI_COMM_WORLD_SIZE=64", 40, 64},
        {STEP "SLURM_PROCID=3 PMI_RANK=0 PMI_SIZE=1", 0, 1},
        {"PMIX_RANK=9", 9, 0},
        {"PMI_RANK=9 PMI_SIZE=2", 9, 0},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        struct nsp_launcher launcher;
        assert_true(read_from(cases[i].settings, &launcher));
        assert_true(launcher.rank == cases[i].rank && launcher.size == cases[i].size);
    }
}

static void scripts_and_nonsense_are_no_ranks(void **state)
{
    (void)state;
    const char *cases[] = {"",
                           "SLURM_PROCID=0 SLURM_NTASKS=64",
                           "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
                           "PMI_RANK=",
                           "PMI_RANK=-1",
                           "PMI_RANK=1/../2",
                           "PMI_RANK=99999999999"};
    for (size_t i = 0; i < NSP_LENGTH(cases); i++)
        assert_false(read_from(cases[i], &(struct nsp_launcher){0}));
}

static void ranks_share_a_job_and_steps_do_not(void **state)
{
    (void)state;
    struct nsp_launcher first, second, later;
    assert_true(read_from(STEP "SLURM_STEP_ID=0 SLURM_PROCID=0", &first));
    assert_true(read_from(STEP "SLURM_STEP_ID=0 SLURM_PROCID=1", &second));
    assert_true(read_from(STEP "SLURM_STEP_ID=1 SLURM_PROCID=0", &later));
    assert_string_equal(first.job, second.job);
    assert_string_not_equal(first.job, later.job);
}

int main(void)
{
    clearenv();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_innermost_launcher_counts),
        cmocka_unit_test(scripts_and_nonsense_are_no_ranks),
        cmocka_unit_test(ranks_share_a_job_and_steps_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
