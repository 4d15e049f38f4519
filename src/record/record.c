#include "record/record.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>

#include "process/launch.h"
#include "process/memory.h"
#include "record/allocators.h"
#include "record/image.h"
#include "record/modules.h"
#include "record/overhead.h"
#include "record/selection.h"
#include "record/signals.h"
#include "record/supervisor.h"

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
                  (ran.st_ino != runs.st_ino || ran.st_dev != runs.st_dev);
    return differ ? nsp_strdup(basename(running)) : NULL;
}

static struct nsp_error *open_session(struct nsp_session *session)
{
    const struct nsp_record_options *options = session->options;
    if (getrandom(&session->cookie, sizeof session->cookie, 0) < 0)
        return nsp_error_system(errno, "getrandom");
    NSP_TRY(nsp_pool_init(&session->pool));
    nsp_tsc_calibrate(&session->tsc);
    NSP_TRY(nsp_overhead_measure(&session->tsc, &session->overhead));
    struct nsp_recording_options recording = {.path = options->output,
                                              .command = options->command,
                                              .clock = session->tsc.clock,
                                              .overhead = session->overhead,
                                              .keep = options->keep,
                                              .tell = options->tell};
    return nsp_recording_create(&recording, &session->recording);
}

static void close_session(struct nsp_session *session)
{
    nsp_signals_stop_forwarding();
    nsp_pool_deinit(&session->pool);
    nsp_images_release(session);
    nsp_modules_release(session);
    nsp_replacing_deinit(&session->replacing);
    nsp_session_release_notes(session);
    nsp_map_deinit(&session->roots);
    nsp_map_deinit(&session->transactions);
    nsp_map_deinit(&session->trigger_limits);
}

static struct nsp_error *run_session(struct nsp_session *session, struct nsp_scheduling *scheduling,
                                     pid_t root, const struct nsp_pids *strangers)
{
    enum {
        DWARFS = 8
    };
    struct nsp_record_result *result = session->result;
    struct nsp_drain *drain = NULL;
    struct nsp_error *err = nsp_drain_start(session, scheduling, &drain);
    if (err) {
        nsp_launch_cancel(root);
        nsp_error_destroy(nsp_recording_finish(session->recording, -1, &result->totals));
        return err;
    }
    nsp_launch_drop_descriptors();
    result->interpreter = interpreter_of(root);
    result->status = nsp_supervise(session, drain, root, strangers);
    nsp_drain_finish(drain);
    nsp_scheduling_finish(scheduling);

    if (session->replacing.failure) /* We killed it before it ran. */
        result->status = -1;
    else
        nsp_selection_finish(session);
    struct nsp_error *unmade = nsp_replacing_finish(session);
    nsp_allocators_finish(session);
    nsp_modules_locate(session);
    if (session->largest_library < DWARFS * session->largest_executable) {
        free(result->largest_library);
        result->largest_library = NULL;
    }
    err = nsp_recording_finish(session->recording, result->status, &result->totals);
    nsp_error_destroy(err ? unmade : NULL);
    return err ? err : unmade;
}

void nsp_record_options_deinit(struct nsp_record_options *options)
{
    struct nsp_globs *all[] = {&options->functions,    &options->excluded,
                               &options->sources,      &options->excluded_sources,
                               &options->libraries,    &options->executables,
                               &options->under,        &options->arguments,
                               &options->triggering,   &options->probes,
                               &options->transactions, &options->begins,
                               &options->ends,         &options->callees};
    for (size_t i = 0; i < NSP_LENGTH(all); i++)
        nsp_globs_deinit(all[i]);
    NSP_EACH (trigger, &options->triggers)
        free(trigger->glob);
    NSP_RELEASE(&options->triggers);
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
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    NSP_TRY(nsp_tsc_start(&session.tsc));
    NSP_AUTO_VECTOR struct nsp_pids strangers = {0};
    nsp_list_children(&strangers);
    prctl(PR_SET_CHILD_SUBREAPER,
          1); /* Daemons stay our descendants, which Yama lets us inspect. */

    /* The command comes first: it must inherit nothing of ours, and if it is missing, the last
     * trace stays as it is. */
    pid_t root = 0;
    NSP_TRY(nsp_launch(options->command, &root, &result->status));
    mallopt(M_MMAP_THRESHOLD, 1 << 20); /* Left to adapt, it keeps freed tables in the heap. */
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_TOP_PAD, 1 << 20);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    nsp_signals_start_witness();
    NSP_CLEANUP(nsp_scheduling_close) struct nsp_scheduling scheduling = {.session = &session};
    if (!options->no_scheduling)
        nsp_scheduling_open(&scheduling, root);
    struct nsp_error *err = nsp_probes_check_roots(options, root);
    if (!err)
        err = nsp_replacing_prepare(&session, root, true);
    if (!err)
        err = open_session(&session);
    if (err) {
        nsp_launch_cancel(root);
        return err;
    }
    return run_session(&session, &scheduling, root, &strangers);
}
