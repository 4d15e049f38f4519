/* The recorder of <nanospan/instrument.h>. `record`, `top` and the processes that the library
 * starts (link.c) all record through it. */
#include "instrument/recorder.h"

#include "instrument/closing_lines.h"
#include "process/procfs.h"
#include "record/signals.h"
#include "text/units.h"

/* The recorder's callbacks take no argument for it, and a process has one recorder. */
static struct nsp_listener listener;

static char *const no_command[] = {NULL};

static void pass_on(const char *text, bool is_routine)
{
    if (listener.hear)
        listener.hear(listener.context, text, is_routine);
}

static void tell(const char *note)
{
    pass_on(note, false);
}

static void tell_of_attach(const struct nsp_record_options *options,
                           const struct nsp_record_result *result)
{
    NSP_AUTO_FREE char *until = options->duration_ns
                                    ? nsp_format("for %s, or until Ctrl-C",
                                                 nsp_format_time((double)options->duration_ns).text)
                                    : nsp_strdup("until Ctrl-C");
    NSP_AUTO_FREE char *line =
        nsp_only_samples(options)
            ? nsp_format("sampling process %d %s", options->pid, until)
            : nsp_format("attached to process %d, which was paused for %s; recording %s",
                         options->pid, nsp_format_time((double)result->attach_pause_ns).text,
                         until);
    pass_on(line, true);
}

/* A second thread could take the recorder's signals and collect its children. */
static struct nsp_error *take_over_process(void)
{
    static bool is_taken;
    NSP_AUTO_VECTOR struct nsp_pids threads = {0};
    nsp_proc_list(getpid(), &threads);
    if (is_taken || threads.count > 1)
        return nsp_error_create(
            "a process can be the recorder only %s; use nsp_process_launch or nsp_process_attach",
            is_taken ? "once" : "while it has one thread");
    is_taken = true;
    return NULL;
}

static struct nsp_error *record(struct nsp_options *whole, int *status)
{
    struct nsp_record_options *options = &whole->record;
    listener = whole->listener;
    options->tell = tell;
    options->attached = tell_of_attach;
    struct nsp_record_result result;
    struct nsp_error *err = nsp_record(options, &result);
    struct nsp_strings lines = err ? (struct nsp_strings){0} : nsp_closing_lines(options, &result);
    NSP_EACH (line, &lines)
        pass_on(*line, true);
    nsp_strings_release(&lines);
    free(result.interpreter);
    free(result.largest_library);
    *status = result.status;
    if (!err && options->pid && result.stays_patched)
        return nsp_error_create("the code of process %d could not be restored", options->pid);
    return err;
}

struct nsp_error *nsp_recorder_launch(char *const *command, struct nsp_options *options,
                                      int *status)
{
    *status = -1;
    NSP_TRY(nsp_options_check(options, command ? command : no_command, 0));
    NSP_TRY(take_over_process());
    struct nsp_launcher launcher;
    if (!options->record.remote && nsp_launcher_read(&launcher) && launcher.kills_at_once)
        nsp_signals_leave_stand_in();
    options->record.command = command;
    return record(options, status);
}

struct nsp_error *nsp_recorder_attach(pid_t pid, struct nsp_options *options)
{
    NSP_TRY(nsp_options_check(options, NULL, pid));
    NSP_TRY(take_over_process());
    options->record.command = no_command;
    options->record.pid = pid;
    return record(options, &(int){0});
}

struct nsp_error *nsp_recorder_run(struct nsp_options *options, int *status)
{
    *status = -1;
    return options->record.pid ? nsp_recorder_attach(options->record.pid, options)
                               : nsp_recorder_launch(options->record.command, options, status);
}

void nsp_options_listen(struct nsp_options *options, nsp_note_handler *handler, void *context)
{
    options->listener = (struct nsp_listener){handler, context};
}

struct nsp_error *nsp_options_watch(struct nsp_options *options, uint64_t interval_ns,
                                    nsp_glimpse_handler *handler, void *context)
{
    enum {
        SHORTEST_INTERVAL_NS = 10000000
    };
    if (interval_ns < SHORTEST_INTERVAL_NS)
        return nsp_error_create("the interval must be at least 10ms");
    options->record.watcher = (struct nsp_watcher){handler, context, interval_ns};
    return NULL;
}
