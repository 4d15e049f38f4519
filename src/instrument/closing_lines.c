#include "instrument/closing_lines.h"

#include <signal.h>
#include <stdarg.h>

#include "text/text.h"
#include "text/units.h"
#include "trace/format.h"

NSP_PRINTF(2, 3) static void say(struct nsp_strings *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    NSP_PUSH(lines, nsp_vformat(format, arguments));
    va_end(arguments);
}

static void say_instructions(struct nsp_strings *lines, const struct nsp_record_options *options,
                             const struct nsp_record_result *result)
{
    bool has_dropped = options->slowest && options->slowest < result->calls_translated;
    char *line = nsp_format("%s instruction%s%s", nsp_format_count(result->instructions).text,
                            nsp_plural(result->instructions), options->under.count ? " in" : "");
    if (has_dropped)
        nsp_text_append(&line, " ", "the slowest %s of", nsp_format_count(options->slowest).text);
    if (options->under.count)
        nsp_text_append(&line, " ", "%s call%s", nsp_format_count(result->calls_translated).text,
                        nsp_plural(result->calls_translated));
    if (has_dropped && result->threads_at_signal)
        nsp_text_append(&line, ", ", "and in any that crashed");
    if (options->keep.window_ns)
        nsp_text_append(&line, ", ", "of which the last were kept");
    if (result->calls_missed)
        nsp_text_append(&line, "; ", "%s more ran untraced",
                        nsp_format_count(result->calls_missed).text);
    NSP_PUSH(lines, line);
    if (result->first_gap)
        say(lines, "some are missing: %s", result->first_gap);
}

static void say_samples(struct nsp_strings *lines, const struct nsp_record_result *result)
{
    char *line = nsp_format("%s sample%s", nsp_format_count(result->samples).text,
                            nsp_plural(result->samples));
    if (result->samples_truncated)
        nsp_text_append(&line, ", ", "%s with callers missing",
                        nsp_format_count(result->samples_truncated).text);
    if (result->samples_lost)
        nsp_text_append(&line, "; ", "%s more lost", nsp_format_count(result->samples_lost).text);
    NSP_PUSH(lines, line);
}

static void say_counts(struct nsp_strings *lines, const struct nsp_record_options *options,
                       const struct nsp_record_result *result)
{
    if (options->instructions) {
        say_instructions(lines, options, result);
        return;
    }
    if (options->sampling.hz)
        say_samples(lines, result);
    if (nsp_only_samples(options))
        return;
    bool probes = nsp_wants_probes(options);
    NSP_AUTO_FREE char *traced = NULL;
    if (!probes || result->functions_traced || result->functions_skipped)
        nsp_text_append(&traced, "; ", "%s function%s traced, %s skipped",
                        nsp_format_count(result->functions_traced).text,
                        nsp_plural(result->functions_traced),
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
    uint64_t calls = result->totals.calls, functions = result->totals.functions;
    if (probes && result->functions_traced)
        say(lines, "%s; %s %s", traced, nsp_format_count(calls).text,
            calls == 1 ? "call or hit" : "calls and hits");
    else if (probes)
        say(lines, "%s; %s hit%s", traced, nsp_format_count(calls).text, nsp_plural(calls));
    else
        say(lines, "%s; %s call%s of %s function%s", traced, nsp_format_count(calls).text,
            nsp_plural(calls), nsp_format_count(functions).text, nsp_plural(functions));
}

static void say_totals(struct nsp_strings *lines, const struct nsp_record_options *options,
                       const struct nsp_record_result *result)
{
    const struct nsp_recording_totals *totals = &result->totals;
    if (options->pid && result->detach_pause_ns && !result->stays_patched)
        say(lines, "detached after a pause of %s; its code is as it was",
            nsp_format_time((double)result->detach_pause_ns).text);
    if (result->folder)
        say(lines, "each rank writes its own trace; this is rank %u's summary",
            result->launcher.rank);
    if (*result->runtimes)
        say(lines, "found %s", result->runtimes);
    else if (options->is_automatic && !result->lacks_adapter)
        say(lines, "found no MPI, OpenMP or CUDA to record");
    say_counts(lines, options, result);
    NSP_AUTO_FREE char *file = nsp_shell_quote(options->output);
    NSP_AUTO_FREE char *hooks =
        nsp_format("estimated overhead %s in hooks and", nsp_format_time(totals->overhead_ns).text);
    char *wrote = nsp_format("wrote %s to %s", nsp_format_size(totals->file_size).text, file);
    bool sums_waits = options->instructions ? !options->keep.window_ns : !nsp_only_samples(options);
    if (sums_waits)
        nsp_text_append(
            &wrote, "; ", "%s %s in waits%s", options->instructions ? "threads spent" : hooks,
            nsp_format_time(totals->paused_ns).text, options->arguments.count ? " and values" : "");
    NSP_PUSH(lines, wrote);
    if (totals->timeline_stopped)
        say(lines,
            "the timeline stopped at the size limit (--max-size); counts and times are still "
            "exact");
    if (totals->paths_folded)
        say(lines,
            "rare call paths were folded (--max-paths); each function's figures are still exact");
    if (totals->unsaved_windows)
        say(lines,
            "%s other window%s saved, and %s not saved: past --max-saves, or too "
            "many at once",
            nsp_format_count(totals->saved_windows).text, nsp_plural(totals->saved_windows),
            nsp_format_count(totals->unsaved_windows).text);
    if (totals->lost_events)
        say(lines, "%s %s lost", nsp_format_count(totals->lost_events).text,
            totals->lost_events == 1 ? "event was" : "events were");
}

static void say_hint(struct nsp_strings *lines, const struct nsp_record_options *options,
                     const struct nsp_record_result *result)
{
    enum {
        FEW_FUNCTIONS = 20
    }; /* Little more than the C start-up code. */
    if (options->counters.count && !nsp_counter_is_sampled(options->counters.items) &&
        !result->has_transactions)
        say(lines,
            "hint: counters are shown for transactions; make one of a function with `nanospan "
            "txn --txn FUNCTION`");
    if (nsp_selects_functions(options) || options->libraries.count || options->executables.count)
        return;
    if (*result->runtimes)
        return; /* A runtime's own libraries would be taken for the program's. */
    if (result->largest_library && result->functions_called < FEW_FUNCTIONS) {
        NSP_AUTO_FREE char *library = nsp_shell_quote(result->largest_library);
        say(lines,
            "hint: little ran in the program itself; its work may be in a library: add --lib %s",
            library);
    } else if (result->interpreter) {
        say(lines,
            "hint: %s is a script, so what was traced is %s and the programs it started, not "
            "the script's own functions; choose a program with --exe NAME",
            options->command[0], result->interpreter);
    }
}

static const char *choose_view(const struct nsp_record_options *options,
                               const struct nsp_record_result *result, bool crashed)
{
    if (nsp_only_samples(options))
        return "report";
    if (crashed && !options->instructions)
        return "replay --crash";
    if (crashed && (!options->under.count || result->threads_at_signal))
        return "dump";
    if (options->slowest)
        return "replay --depth 1 --measure time";
    return result->has_transactions && !options->keep.profile ? "txn" : "report";
}

static void say_next_command(struct nsp_strings *lines, const struct nsp_record_options *options,
                             const struct nsp_record_result *result)
{
    const char *output = result->folder ? result->folder : options->output;
    if (options->instructions && !result->instructions)
        return;
    /* Being interrupted or told to end is no crash. */
    int number = result->status - 128;
    bool crashed = result->totals.killed_threads && number > 0 && number != SIGINT &&
                   number != SIGTERM && number != SIGPIPE;
    bool named = strcmp(output, NSP_DEFAULT_TRACE) != 0;
    NSP_AUTO_FREE char *file = nsp_shell_quote(output);
    say(lines, "%snext: nanospan %s%s%s", crashed ? "the command was killed by a signal; " : "",
        choose_view(options, result, crashed), named ? " " : "", named ? file : "");
}

struct nsp_strings nsp_closing_lines(const struct nsp_record_options *options,
                                     const struct nsp_record_result *result)
{
    struct nsp_strings lines = {0};
    if (options->keep.on_request) {
        say(&lines, "the program saved %s clip%s", nsp_format_count(result->clips).text,
            nsp_plural(result->clips));
        return lines;
    }
    if (result->folder && !result->speaks_for_job) {
        if (result->totals.lost_events || result->totals.timeline_stopped)
            say(&lines, "rank %u %s", result->launcher.rank,
                result->totals.lost_events ? "lost events" : "reached the size limit (--max-size)");
        return lines;
    }
    say_totals(&lines, options, result);
    say_hint(&lines, options, result);
    say_next_command(&lines, options, result);
    return lines;
}
