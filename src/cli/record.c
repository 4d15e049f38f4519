#include "record/record.h"

#include <limits.h>
#include <signal.h>

#include "cli/command.h"
#include "cli/record_options.h"
#include "instrument/link.h"
#include "text/text.h"
#include "text/units.h"

static void print_instructions(const struct nsp_record_options *options,
                               const struct nsp_record_result *result)
{
    fprintf(stderr, "nanospan: %s instructions", nsp_format_count(result->instructions).text);
    if (options->under.count)
        fputs(" in ", stderr);
    if (options->slowest && options->slowest < result->calls_translated)
        fprintf(stderr, "the slowest %s of ", nsp_format_count(options->slowest).text);
    if (options->under.count)
        fprintf(stderr, "%s call%s", nsp_format_count(result->calls_translated).text,
                result->calls_translated == 1 ? "" : "s");
    if (options->slowest && options->slowest < result->calls_translated &&
        result->threads_at_signal)
        fputs(", and in any that crashed", stderr);
    if (options->keep.window_ns)
        fputs(", of which the last were kept", stderr);
    if (result->calls_missed)
        fprintf(stderr, "; %s more ran untraced", nsp_format_count(result->calls_missed).text);
    fputc('\n', stderr);
    if (result->first_gap)
        fprintf(stderr, "nanospan: some are missing: %s\n", result->first_gap);
}

static void print_counts(const struct nsp_record_options *options,
                         const struct nsp_record_result *result)
{
    if (options->instructions) {
        print_instructions(options, result);
        return;
    }
    bool probes = nsp_wants_probes(options);
    NSP_AUTO_FREE char *traced = NULL;
    if (!probes || result->functions_traced || result->functions_skipped)
        nsp_text_append(&traced, "; ", "%s functions traced, %s skipped",
                        nsp_format_count(result->functions_traced).text,
                        nsp_format_count(result->functions_skipped).text);
    if (result->functions_unpatched)
        nsp_text_append(&traced, ", ", "%s unpatched for the budget",
                        nsp_format_count(result->functions_unpatched).text);
    if (nsp_looks_inside(options))
        nsp_text_append(
            &traced, "; ", "%s loop%s and %s block%s traced, %s skipped",
            nsp_format_count(result->loops_traced).text, nsp_plural(result->loops_traced),
            nsp_format_count(result->blocks_traced).text, nsp_plural(result->blocks_traced),
            nsp_format_count(result->insides_skipped).text);
    if (probes)
        nsp_text_append(&traced, "; ", "%s probe site%s on, %s skipped",
                        nsp_format_count(result->probes_enabled).text,
                        nsp_plural(result->probes_enabled),
                        nsp_format_count(result->probes_skipped).text);
    if (probes)
        fprintf(stderr, "nanospan: %s; %s %s\n", traced,
                nsp_format_count(result->totals.calls).text,
                result->functions_traced ? "calls and hits" : "hits");
    else
        fprintf(stderr, "nanospan: %s; %s calls of %s functions\n", traced,
                nsp_format_count(result->totals.calls).text,
                nsp_format_count(result->totals.functions).text);
}

static void print_totals(const struct nsp_record_options *options,
                         const struct nsp_record_result *result)
{
    const struct nsp_recording_totals *totals = &result->totals;
    if (options->pid && result->detach_pause_ns && !result->stays_patched)
        fprintf(stderr, "nanospan: detached after a pause of %s; its code is as it was\n",
                nsp_format_time((double)result->detach_pause_ns).text);
    print_counts(options, result);
    NSP_AUTO_FREE char *file = nsp_shell_quote(options->output);
    NSP_AUTO_FREE char *hooks =
        nsp_format("estimated overhead %s in hooks and", nsp_format_time(totals->overhead_ns).text);
    NSP_AUTO_FREE char *wrote =
        nsp_format("wrote %s to %s", nsp_format_size(totals->file_size).text, file);
    if (!options->instructions || !options->keep.window_ns) /* Whose waits are not summed. */
        nsp_text_append(
            &wrote, "; ", "%s %s in waits%s", options->instructions ? "threads spent" : hooks,
            nsp_format_time(totals->paused_ns).text, options->arguments.count ? " and values" : "");
    nsp_tell(wrote);
    if (totals->timeline_stopped)
        nsp_tell("the timeline stopped at the size limit (--max-size); counts and times are still "
                 "exact");
    if (totals->paths_folded)
        nsp_tell(
            "rare call paths were folded (--max-paths); each function's figures are still exact");
    if (totals->unsaved_windows)
        fprintf(stderr,
                "nanospan: %s other window%s saved, and %s not saved: past --max-saves, or too "
                "many at once\n",
                nsp_format_count(totals->saved_windows).text, nsp_plural(totals->saved_windows),
                nsp_format_count(totals->unsaved_windows).text);
    if (totals->lost_events)
        fprintf(stderr, "nanospan: %s events were lost\n",
                nsp_format_count(totals->lost_events).text);
}

static void print_hint(const struct nsp_record_options *options,
                       const struct nsp_record_result *result)
{
    enum {
        FEW_FUNCTIONS = 20
    }; /* Little more than the C start-up code. */
    NSP_AUTO_FREE char *hint = NULL;
    if (options->counters.count && !nsp_counter_is_sampled(options->counters.items) &&
        !result->has_transactions)
        nsp_tell("hint: counters are shown for transactions; make one of a function with `nanospan "
                 "txn --txn FUNCTION`");
    if (nsp_selects_functions(options) || options->libraries.count || options->executables.count)
        return;
    if (result->largest_library && result->functions_called < FEW_FUNCTIONS) {
        NSP_AUTO_FREE char *library = nsp_shell_quote(result->largest_library);
        hint = nsp_format(
            "hint: little ran in the program itself; its work may be in a library: add --lib %s",
            library);
    } else if (result->interpreter) {
        hint = nsp_format(
            "hint: %s is a script, so what was traced is %s and the programs it started, not "
            "the script's own functions; choose a program with --exe NAME",
            options->command[0], result->interpreter);
    }
    if (hint)
        nsp_tell(hint);
}

static const char *choose_view(const struct nsp_record_options *options,
                               const struct nsp_record_result *result, bool crashed)
{
    if (crashed && !options->instructions)
        return "replay --crash";
    if (crashed && (!options->under.count || result->threads_at_signal))
        return "dump";
    if (options->slowest)
        return "replay --depth 1 --measure time";
    return result->has_transactions && !options->keep.profile ? "txn" : "report";
}

static void print_next_command(const struct nsp_record_options *options,
                               const struct nsp_record_result *result)
{
    const char *output = options->output;
    if (options->instructions && !result->instructions)
        return;
    /* Being interrupted or told to end is no crash. */
    int number = result->status - 128;
    bool crashed = result->totals.killed_threads && number > 0 && number != SIGINT &&
                   number != SIGTERM && number != SIGPIPE;
    bool named = strcmp(output, NSP_DEFAULT_TRACE) != 0;
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    NSP_AUTO_FREE char *next =
        nsp_format("%snext: nanospan %s%s%s", crashed ? "the command was killed by a signal; " : "",
                   choose_view(options, result, crashed), named ? " " : "", named ? file : "");
    nsp_tell(next);
}

static void print_attached(const struct nsp_record_options *options,
                           const struct nsp_record_result *result)
{
    NSP_AUTO_FREE char *until = options->duration_ns
                                    ? nsp_format("for %s, or until Ctrl-C",
                                                 nsp_format_time((double)options->duration_ns).text)
                                    : nsp_strdup("until Ctrl-C");
    fprintf(stderr, "nanospan: attached to process %d, which was paused for %s; recording %s\n",
            options->pid, nsp_format_time((double)result->attach_pause_ns).text, until);
}

static int record(struct nsp_record_options *options, bool quiet)
{
    setvbuf(stderr, NULL, _IOLBF, 0); /* Whole lines, amid the program's own. */
    options->tell = nsp_tell;
    options->attached = quiet ? NULL : print_attached;
    struct nsp_record_result result;
    struct nsp_error *err = nsp_record(options, &result);
    if (!err && !quiet && options->keep.on_request) {
        fprintf(stderr, "nanospan: the program saved %s clip%s\n",
                nsp_format_count(result.clips).text, nsp_plural(result.clips));
    } else if (!err && !quiet) {
        print_totals(options, &result);
        print_hint(options, &result);
        print_next_command(options, &result);
    }
    free(result.interpreter);
    free(result.largest_library);
    int failure = err ? nsp_fail(err) : 0;
    return result.status > 0 ? result.status : failure;
}

int nsp_command_record(int argc, char **argv)
{
    struct nsp_record_settings settings = {.options = nsp_options_create(), .link = UINT64_MAX};
    struct nsp_record_options *options = &settings.options->record;
    int status = nsp_record_options_parse(&settings, argc, argv);
    if (status == NSP_GO_ON && settings.link > INT_MAX) {
        status = record(options, settings.quiet);
    } else if (status == NSP_GO_ON) {
        struct nsp_error *err = nsp_record_linked(options, (int)settings.link);
        status = err ? nsp_fail(err) : 0;
    }
    nsp_options_destroy(settings.options);
    return status;
}
