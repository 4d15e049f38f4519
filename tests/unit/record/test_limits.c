/* The limits of docs/limits.md that a real run would take long to reach. */
#include <fcntl.h>

#include "analysis/summary.h"
#include "record/processes.h"
#include "record/sites/modules.h"
#include "recordings.h"
#include "runtime/layout.h"

static size_t notes_told;

static void count_note(const char *note)
{
    (void)note;
    notes_told++;
}

static struct nsp_summary *finish_and_open(struct nsp_session *session)
{
    finish_recording(session->recording);
    nsp_session_release_notes(session);
    struct nsp_summary *summary = NULL;
    assert_ok(nsp_summary_open(TRACE_PATH, NULL, &summary));
    return summary;
}

static void one_more_note_says_that_the_rest_are_left_out(void **state)
{
    (void)state;
    struct nsp_record_options options = {.tell = count_note};
    struct nsp_session session = {.options = &options, .lock = PTHREAD_MUTEX_INITIALIZER};
    session.recording = start_recording((struct nsp_recording_options){0}, 0, 0);
    for (int i = 0; i < 1500; i++)
        nsp_session_note(&session, "note %d", i);
    struct nsp_summary *summary = finish_and_open(&session);
    const struct nsp_strings *notes = &summary->catalog->notes;
    assert_true(notes->count == 1001 && notes_told == 1001);
    assert_string_equal(notes->items[999], "note 999");
    assert_non_null(strstr(notes->items[1000], "only the first 1,000"));
    nsp_summary_destroy(summary);
}

static void the_process_tree_stops_with_a_note(void **state)
{
    (void)state;
    struct nsp_session session = {.recording =
                                      start_recording((struct nsp_recording_options){0}, 0, 0)};
    for (uint32_t pid = 1; pid <= 100010; pid++)
        nsp_processes_tell(&session, (struct nsp_process_event){.step = pid, .pid = pid});
    struct nsp_summary *summary = finish_and_open(&session);
    assert_int_equal(summary->catalog->process_events.count, 100000);
    assert_int_equal(summary->catalog->notes.count, 1);
    nsp_summary_destroy(summary);
}

/* Plans the blocks and library calls of `true` when only `free_ids` are left. Returns
 * how many it took, and checks that a note has `words`, or that there is none on ids. */
static size_t plan_true(size_t free_ids, const char *words, size_t *insides)
{
    struct nsp_record_options options = {.library_calls = true};
    assert_ok(nsp_globs_add(&options.blocks, "*"));
    struct nsp_record_result result = {0};
    struct nsp_session session = {.options = &options,
                                  .result = &result,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .sites.count = NSP_HOOK_SAME_RETURN - free_ids};
    NSP_AUTO_CLOSE int fd = open("/bin/true", O_RDONLY | O_CLOEXEC);
    struct nsp_module *module = NULL;
    assert_ok(nsp_modules_get(&session, fd, "true",
                              (struct nsp_module_use){.selected = true, .is_executable = true},
                              &module));
    size_t taken = module->probes.first_id - module->first_id;
    *insides = module->insides.count;
    size_t found = 0;
    NSP_EACH (note, &session.notes)
        found += strstr(*note, words ? words : "2^27") != NULL;
    assert_int_equal(found, words != NULL);
    session.sites.count = 0;
    nsp_modules_release(&session);
    nsp_session_release_notes(&session);
    nsp_record_options_deinit(&options);
    return taken + *insides;
}

static void no_hook_gets_an_id_past_the_last(void **state)
{
    (void)state;
    size_t insides = 0, left = 0, all = plan_true(NSP_HOOK_SAME_RETURN, NULL, &insides);
    assert_true(insides > 0);
    assert_int_equal(plan_true(all, NULL, &left), all);
    assert_int_equal(plan_true(all - 1, "the loops and blocks of true", &left), all - insides);
    assert_in_range(plan_true(all - insides - 1, "the library calls of true", &left), 1,
                    all - insides - 1);
    assert_int_equal(plan_true(1, "the functions of true", &left), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_more_note_says_that_the_rest_are_left_out),
        cmocka_unit_test(the_process_tree_stops_with_a_note),
        cmocka_unit_test(no_hook_gets_an_id_past_the_last),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
