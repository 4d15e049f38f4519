/* What report, tree and info have in common. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "views.h"

static int (*const commands[])(int, char **) = {nsp_command_report, nsp_command_tree,
                                                nsp_command_info};

static struct outcome run_view(size_t command, char *argument)
{
    return run_command(commands[command], (char *[]){"view", argument, NULL});
}

/* Every view has this notice as JSON, and the same words as text. */
static void assert_every_view_notes(const char *kind, const char *words)
{
    for (size_t i = 0; i < NSP_LENGTH(commands); i++) {
        const char *notice = notice_of(parse_json(run_view(i, "--json")), kind);
        assert_says(notice, words);
        struct outcome text = run_view(i, NULL);
        assert_int_equal(text.status, 0);
        assert_says(text.out, notice);
    }
}

static void assert_refused(struct outcome outcome, const char *words)
{
    assert_int_equal(outcome.status, 2);
    assert_string_equal(outcome.out, "");
    assert_says(outcome.err, words);
    assert_says(outcome.err, "--help");
}

static void bad_options_are_named(void **state)
{
    (void)state;
    assert_refused(RUN(report, "--bogus=1"), "unknown option '--bogus'");
    assert_refused(RUN(report, "--json", "-zq"), "unknown option '-z'");
    assert_refused(RUN(report, "--sort"), "'--sort' needs a value");
    assert_refused(RUN(report, "-n"), "'-n' needs a value");
    assert_refused(RUN(report, "--json=yes"), "'--json' takes no value");
    assert_refused(RUN(report, "--sort", "size"), "--sort: 'size' is not one of self, total");
    assert_refused(RUN(report, "-n", "0"), "--top: must be at least 1");
    assert_refused(RUN(tree, "--min-percent", "200"), "--min-percent: '200'");
    assert_refused(RUN(tree, "--color", "red"), "--color: 'red'");
    assert_refused(RUN(info, "a", "--", "b"), "one trace at a time");
}

static void help_has_examples_and_fits(void **state)
{
    (void)state;
    for (size_t i = 0; i < NSP_LENGTH(commands); i++) {
        struct outcome help = run_view(i, "--help");
        assert_int_equal(help.status, 0);
        assert_says(help.out, "Examples:");
        assert_in_range(widest_line(help.out), 1, 80);
    }
}

static void options_go_before_or_after_the_file(void **state)
{
    (void)state;
    write_sample();
    setenv("POSIXLY_CORRECT", "1", 1);
    assert_int_equal(integer_at(parse_json(RUN(tree, NSP_DEFAULT_TRACE, "--json")), "calls"), 16);
    assert_int_equal(integer_at(parse_json(RUN(tree, "--json", NSP_DEFAULT_TRACE)), "calls"), 16);
    unsetenv("POSIXLY_CORRECT");
}

static void missing_and_foreign_files_are_errors(void **state)
{
    (void)state;
    unlink(NSP_DEFAULT_TRACE);
    assert_says(RUN(report).err, "nanospan record");
    static char *const paths[] = {"absent.data", "/proc/self/exe"};
    for (size_t i = 0; i < NSP_LENGTH(paths); i++) {
        struct outcome outcome = RUN(report, paths[i]);
        assert_int_equal(outcome.status, 1);
        assert_string_equal(outcome.out, "");
        assert_says(outcome.err, paths[i]);
    }
}

static void empty_trace_says_so(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    script_end(&script, 0);
    assert_every_view_notes("empty", "no calls");
}

static void every_view_says_what_is_missing(void **state)
{
    (void)state;
    struct script script = script_sample(10);
    nsp_recording_add_lost(script.recording, 1234);
    nsp_recording_add_note(script.recording, "A Go program was left alone.");
    script_end(&script, 0);
    assert_every_view_notes("lost_events", "1,234 events");
    assert_every_view_notes("note", "Go program");
    assert_every_view_notes("skipped", "too short (2); holds data (1)");
    assert_every_view_notes("overhead", "exclude");
    assert_int_equal(integer_at(parse_json(RUN(report, "--json")), "lost_events"), 1234);
}

static void every_view_says_which_limits_were_met(void **state)
{
    (void)state;
    struct nsp_recording_options options = script_options(0);
    options.clock.invariant = false;
    options.keep.max_size = 1;
    options.keep.max_nodes = 64;
    struct script script = script_begin(options);
    for (int i = 0; i < 100; i++) {
        NSP_AUTO_FREE char *name = nsp_format("f%d", i);
        script_function(&script, name);
    }
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        script_enter(&script, 0, (uint32_t)(test_random(&seed) % 100));
        script_call(&script, (uint32_t)(test_random(&seed) % 100), 100);
        script_leave(&script, 0);
    }
    script_end(&script, 0);
    assert_every_view_notes("clock", "not invariant");
    assert_every_view_notes("timeline_stopped", "--max-size");
    assert_every_view_notes("paths_folded", "folded");

    json_t *folded = row_named(parse_json(RUN(tree, "--json")), "nodes", "(rare calls)");
    assert_true(json_is_true(json_object_get(folded, "folded")));
    assert_says(RUN(tree, "--all").out, "(rare calls)");
}

static void cut_off_trace_opens_with_a_warning(void **state)
{
    (void)state;
    write_sample();
    struct stat file;
    assert_int_equal(stat(NSP_DEFAULT_TRACE, &file), 0);
    assert_int_equal(truncate(NSP_DEFAULT_TRACE, file.st_size - 40), 0);
    assert_every_view_notes("cut_off", "");
    assert_says(RUN(report).out, "Warning: ");
    assert_true(json_is_false(json_object_get(parse_json(RUN(info, "--json")), "complete")));
}

static void hostile_names_cannot_drive_the_terminal(void **state)
{
    (void)state;
    struct script script = script_begin(script_options(0));
    script_call(&script, script_function(&script, "bad\033[2J\xff"), 1000);
    nsp_recording_add_note(script.recording, "note\033[2J");
    nsp_recording_add_skipped(script.recording, script.module, "skipped\033[2J", "why\033[2J");
    script_end(&script, 0);
    for (size_t i = 0; i < NSP_LENGTH(commands); i++) {
        assert_lacks(run_view(i, NULL).out, "\033");
        assert_non_null(parse_json(run_view(i, "--json")));
    }
    assert_lacks(RUN(report, "--skipped").out, "\033");
    assert_says(RUN(report).out, "bad\\x1b[2J\\xff");
}

static void colour_and_unicode_only_where_wanted(void **state)
{
    (void)state;
    struct script script = script_sample(10);
    script_end(&script, 0);
    for (size_t i = 0; i < NSP_LENGTH(commands); i++) {
        for (const char *c = run_view(i, "--width=50").out; *c; c++)
            assert_true(*c == '\n' || (*c >= ' ' && *c <= '~'));
        assert_says(run_view(i, "--color=always").out, "\033[1m");
    }
    setenv("LC_ALL", "C.UTF-8", 1);
    struct outcome unicode = RUN(tree);
    setenv("LC_ALL", "C", 1);
    assert_says(unicode.out, "├─work");
    assert_says(unicode.out, "±");
}

/* Runs a report as main does, in a child that writes to `fd`, and exits with the child's status. */
static int report_into(int fd)
{
    pid_t child = fork();
    if (!child) {
        dup2(fd, STDOUT_FILENO);
        signal(SIGPIPE, SIG_IGN);
        _exit(nsp_finish_output(nsp_command_report(1, (char *[]){"report", NULL})));
    }
    close(fd);
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int report_into_full_disk(int argc, char **argv)
{
    (void)argc, (void)argv;
    return report_into(open("/dev/full", O_WRONLY));
}

static int report_into_closed_pipe(int argc, char **argv)
{
    (void)argc, (void)argv;
    int ends[2];
    return pipe(ends) || close(ends[0]) ? -1 : report_into(ends[1]);
}

static void failed_write_is_an_error_but_a_closed_pipe_is_quiet(void **state)
{
    (void)state;
    write_sample();
    struct outcome outcome = run_command(report_into_full_disk, (char *[]){NULL});
    assert_int_equal(outcome.status, 1);
    assert_says(outcome.err, "writing the output: No space left");
    outcome = run_command(report_into_closed_pipe, (char *[]){NULL});
    assert_int_equal(outcome.status, 128 + SIGPIPE);
    assert_string_equal(outcome.err, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(help_has_examples_and_fits),
        cmocka_unit_test(options_go_before_or_after_the_file),
        cmocka_unit_test(missing_and_foreign_files_are_errors),
        cmocka_unit_test(empty_trace_says_so),
        cmocka_unit_test(every_view_says_what_is_missing),
        cmocka_unit_test(every_view_says_which_limits_were_met),
        cmocka_unit_test(cut_off_trace_opens_with_a_warning),
        cmocka_unit_test(hostile_names_cannot_drive_the_terminal),
        cmocka_unit_test(colour_and_unicode_only_where_wanted),
        cmocka_unit_test(failed_write_is_an_error_but_a_closed_pipe_is_quiet),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
