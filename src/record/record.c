#include "record/record.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include "analysis/recording/recording_instructions.h"
#include "base/file_identity.h"
#include "process/launch.h"
#include "process/memory.h"
#include "record/adapters/adapters.h"
#include "record/image.h"
#include "record/job.h"
#include "record/live/attachment.h"
#include "record/live/live.h"
#include "record/live/meter.h"
#include "record/mapped_files.h"
#include "record/overhead.h"
#include "record/sampling/sampler.h"
#include "record/signals.h"
#include "record/sites/allocators.h"
#include "record/sites/modules.h"
#include "record/sites/selection.h"
#include "record/supervisor.h"
#include "runtime/cache_layout.h"

/* The file that was run is not the one that runs. */
static char *interpreter_of(pid_t pid)
{
    NSP_AUTO_CLOSE int memory = -1;
    nsp_error_destroy(nsp_memory_open(pid, &memory));
    NSP_AUTO_FREE char *command =
        nsp_memory_read_string(memory, nsp_proc_auxiliary(pid, AT_EXECFN));
    NSP_AUTO_FREE char *running = nsp_proc_executable(pid);
    struct stat ran;
    struct stat runs;
    bool differ = running && stat(command, &ran) == 0 && stat(running, &runs) == 0 &&
                  !nsp_is_one_file(&ran, &runs);
    return differ ? nsp_strdup(basename(running)) : NULL;
}

static struct nsp_meter *create_meter(const struct nsp_session *session, bool keeps_durations)
{
    struct nsp_meter *meter = nsp_alloc(1, sizeof *meter);
    nsp_hook_costs_init(&meter->costs, &session->overhead, session->tsc.clock.step_ns);
    meter->keeps_durations = keeps_durations;
    return meter;
}

static struct nsp_error *open_session(struct nsp_session *session, char *const *command)
{
    const struct nsp_record_options *options = session->options;
    if (getrandom(&session->cookie, sizeof session->cookie, 0) < 0)
        return nsp_error_system(errno, "getrandom");
    NSP_TRY(nsp_pool_init(&session->pool));
    session->pool.is_lossy = options->pid;
    if (options->instructions)
        session->pool.most_blocks = NSP_CACHE_FIRST_LOG;
    nsp_tsc_calibrate(&session->tsc);
    NSP_TRY(nsp_overhead_measure(&session->tsc, &session->overhead));
    if (nsp_budget_of(options))
        session->meters[NSP_BUDGET_METER] = create_meter(session, false);
    if (options->watcher.show)
        session->meters[NSP_WATCHER_METER] = create_meter(session, true);
    NSP_TRY(nsp_job_join(session));
    struct nsp_recording_options recording = {.path = options->output,
                                              .command = command,
                                              .clock = session->tsc.clock,
                                              .overhead = session->overhead,
                                              .keep = options->keep,
                                              .tell = options->tell};
    NSP_TRY(nsp_recording_create(&recording, &session->recording));
    nsp_job_announce(session);
    if (options->instructions)
        nsp_recording_announce_instructions(session->recording);
    return NULL;
}

static void close_session(struct nsp_session *session)
{
    nsp_signals_stop_forwarding();
    nsp_pool_deinit(&session->pool);
    for (size_t i = 0; i < NSP_METERS; i++)
        if (session->meters[i]) {
            nsp_meter_clear(session->meters[i]);
            free(session->meters[i]);
        }
    nsp_translating_deinit(&session->translating);
    nsp_switching_deinit(&session->switching);
    nsp_images_release(session);
    nsp_modules_release(session);
    nsp_adapters_release(session);
    nsp_replacing_deinit(&session->replacing);
    nsp_session_release_notes(session);
    nsp_map_deinit(&session->roots);
    nsp_map_deinit(&session->transactions);
    nsp_map_deinit(&session->trigger_limits);
}

/* A session while its drain runs. */
struct run {
    struct nsp_session *session;
    struct nsp_scheduling scheduling;
    struct nsp_drain *drain;
    struct nsp_error *err; /* From finishing. */
};

static void close_run(struct run *run)
{
    nsp_sampler_finish(run->session);
    nsp_scheduling_close(&run->scheduling);
}

static struct nsp_error *start_run(struct run *run, pid_t root, char *const *command)
{
    struct nsp_session *session = run->session;
    mallopt(M_MMAP_THRESHOLD, 1 << 20); /* Left to adapt, it keeps freed tables in the heap. */
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_TOP_PAD, 1 << 20);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    nsp_mapped_files_guard();
    if (!session->options->no_scheduling)
        nsp_scheduling_open(&run->scheduling, root);
    NSP_TRY(nsp_probes_check_roots(session->options, root));
    NSP_TRY(session->options->pid ? nsp_replacing_prepare_running(session, root)
                                  : nsp_replacing_prepare(session, root, true));
    NSP_TRY(nsp_sampler_open(session, root));
    NSP_TRY(open_session(session, command));
    struct nsp_error *err = nsp_sampler_start(session);
    if (!err)
        err = nsp_drain_start(session, &run->scheduling, &run->drain);
    if (err) {
        nsp_sampler_finish(session);
        nsp_error_destroy(nsp_recording_finish(session->recording, -1, &session->result->totals));
    }
    return err;
}

/* Tracing has stopped at `step`. */
static void finish_run(void *context, uint64_t step)
{
    enum {
        DWARFS = 8
    };
    struct run *run = context;
    struct nsp_session *session = run->session;
    struct nsp_record_result *result = session->result;
    nsp_sampler_stop(session);
    nsp_drain_finish(run->drain, step);
    run->drain = NULL;
    nsp_sampler_finish(session);
    nsp_scheduling_finish(&run->scheduling);

    if (session->replacing.failure) /* We killed it before it ran. */
        result->status = -1;
    else
        nsp_selection_finish(session);
    struct nsp_error *unmade = nsp_replacing_finish(session);
    nsp_allocators_finish(session);
    nsp_adapters_finish(session);
    nsp_instructions_name_code(session);
    nsp_modules_locate(session);
    if (nsp_mapped_files_have_shrunk())
        nsp_session_note(session, "a program's file or library was cut short while it was being "
                                  "read, so names and lines may be missing");
    if (session->largest_library < DWARFS * session->largest_executable) {
        free(result->largest_library);
        result->largest_library = NULL;
    }
    struct nsp_error *err =
        nsp_recording_finish(session->recording, result->status, &result->totals);
    session->recording = NULL;
    nsp_error_destroy(err ? unmade : NULL);
    run->err = err ? err : unmade;
}

static void finish_early(void *context, uint64_t step)
{
    struct run *run = context;
    finish_run(run, step);
    if (run->session->options->remote)
        run->session->options->remote->finished_early(run->err, run->session->result);
}

static struct nsp_error *record_command(struct run *run)
{
    struct nsp_session *session = run->session;
    struct nsp_record_result *result = session->result;
    NSP_AUTO_VECTOR struct nsp_pids strangers = {0};
    nsp_list_children(&strangers);
    /* Daemons stay our descendants, which Yama lets us inspect. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    /* The command comes first: it must inherit nothing of ours, and if it is missing, the last
     * trace stays as it is. */
    pid_t root = 0;
    NSP_TRY(nsp_launch(session->options->command, &root, &result->status));
    nsp_signals_start_witness();
    struct nsp_error *err = start_run(run, root, session->options->command);
    if (err) {
        nsp_launch_cancel(root);
        return err;
    }
    nsp_launch_drop_descriptors();
    result->interpreter = interpreter_of(root);
    result->status = nsp_supervise(
        session, &(struct nsp_supervision){run->drain, root, &strangers, finish_early, run});
    if (run->drain)
        finish_run(run, nsp_tsc_now(&session->tsc));
    return run->err;
}

static struct nsp_error *record_process(struct run *run)
{
    struct nsp_session *session = run->session;
    pid_t pid = session->options->pid;
    struct nsp_error *err = nsp_only_samples(session->options) ? nsp_sampler_check(session->options)
                                                               : nsp_live_check(session, pid);
    if (err)
        return nsp_error_wrap(err, "cannot attach to process %d", pid);
    size_t size = 0;
    NSP_AUTO_FREE char *line = nsp_proc_read(nsp_proc_live_thread(pid), "cmdline", &size);
    NSP_AUTO_VECTOR struct nsp_strings command = {0};
    for (size_t at = 0; line && at < size; at += strlen(line + at) + 1)
        if (line[at]) /* A server that has renamed itself pads the rest. */
            NSP_PUSH(&command, line + at);
    NSP_PUSH(&command, NULL);
    NSP_CLEANUP(nsp_output_undo) struct nsp_output_trial output;
    nsp_output_try(&output, session->options->output);
    NSP_TRY(start_run(run, pid, command.items));
    uint64_t end = 0;
    err = nsp_attend(session, run->drain, &output, &end);
    finish_run(run, end);
    nsp_error_destroy(err ? run->err : NULL);
    return err ? err : run->err;
}

void nsp_record_options_deinit(struct nsp_record_options *options)
{
    struct nsp_globs *all[] = {&options->functions,    &options->excluded,
                               &options->sources,      &options->excluded_sources,
                               &options->libraries,    &options->executables,
                               &options->under,        &options->arguments,
                               &options->triggering,   &options->probes,
                               &options->transactions, &options->begins,
                               &options->ends,         &options->callees,
                               &options->loops,        &options->blocks,
                               &options->picked};
    for (size_t i = 0; i < NSP_LENGTH(all); i++)
        nsp_globs_deinit(all[i]);
    NSP_EACH (trigger, &options->triggers)
        free(trigger->glob);
    NSP_RELEASE(&options->triggers);
    NSP_EACH (pick, &options->picks) {
        free(pick->glob);
        free(pick->name);
    }
    NSP_RELEASE(&options->picks);
    nsp_counters_deinit(&options->counters);
    nsp_strings_release(&options->texts);
    nsp_replacements_release(&options->replacements);
    nsp_strings_release(&options->loads);
}

struct nsp_error *nsp_record(struct nsp_record_options *options, struct nsp_record_result *result)
{
    *result = (struct nsp_record_result){.status = -1};
    NSP_CLEANUP(close_session)
    struct nsp_session session = {.options = options,
                                  .result = result,
                                  .pool = {.fd = -1},
                                  .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    NSP_TRY(nsp_counters_try(&options->counters));
    options->no_adapters |= nsp_only_samples(options);
    options->no_scheduling |= nsp_only_samples(options);
    if (!options->no_scheduling && !options->keep.profile)
        nsp_counters_sample_faults(&options->counters);
    options->no_scheduling |= options->instructions;
    NSP_TRY(nsp_tsc_start(&session.tsc));
    NSP_CLEANUP(close_run) struct run run = {&session, {.session = &session}, NULL, NULL};
    return options->pid ? record_process(&run) : record_command(&run);
}
