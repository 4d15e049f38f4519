#include "cli/doctor/checks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/html/template.h"
#include "import/libraries.h"
#include "instrument/options.h"
#include "process/access.h"
#include "process/launch.h"
#include "record/adapters/adapters.h"
#include "record/clock.h"
#include "record/counters/counters.h"
#include "record/counters/pfm.h"
#include "record/generated/switching.h"
#include "record/java/agent.h"
#include "record/sampling/kernel_frames.h"
#include "record/sampling/sample_event.h"
#include "text/text.h"
#include "text/units.h"

struct trial {
    struct nsp_finding *finding;
    pid_t sibling; /* Idle. Yama would allow more with a child than with others' processes. */
    const struct nsp_runtime *runtime;
};

NSP_PRINTF(3, 4)
static struct nsp_error *conclude(const struct trial *trial, enum nsp_check_verdict verdict,
                                  const char *format, ...)
{
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *detail = nsp_vformat(format, args);
    va_end(args);
    snprintf(trial->finding->detail, sizeof trial->finding->detail, "%s", detail);
    trial->finding->verdict = verdict;
    return NULL;
}

static struct nsp_error *try_fsgsbase(const struct trial *trial)
{
    NSP_TRY(nsp_tsc_start(&(struct nsp_tsc){0}));
    uint64_t base = 0;
    __asm__ volatile("rdgsbase %0\n\twrgsbase %0" : "+r"(base));
    return conclude(trial, NSP_WORKS_HERE, "programs may use the GS base");
}

static struct nsp_error *try_tsc(const struct trial *trial)
{
    struct nsp_tsc tsc;
    NSP_TRY(nsp_tsc_start(&tsc));
    nsp_tsc_calibrate(&tsc);
    bool is_steady = tsc.clock.invariant;
    return conclude(trial, is_steady ? NSP_WORKS_HERE : NSP_WORKS_IN_PART,
                    "%.1f GHz, in steps of %.3g ns, %s", tsc.ticks_per_ns, tsc.clock.step_ns,
                    is_steady ? "invariant"
                              : "not invariant, so times may be wrong where the CPU's speed "
                                "changes; a virtual machine needs the CPU flag invtsc");
}

static char *latest_note;

static void keep_note(const char *note)
{
    free(latest_note);
    latest_note = nsp_strdup(note);
}

static struct nsp_error *try_recording(const struct trial *trial)
{
    if (access("/proc/self/mem", F_OK) != 0)
        return nsp_error_create("/proc is not mounted; as root, run: mount -t proc proc /proc");
    static char *const command[] = {"/bin/sh", "-c", ":", NULL};
    struct nsp_options *options = nsp_options_create();
    NSP_TRY(nsp_options_set(options, "output", "/dev/null"));
    NSP_TRY(nsp_options_set(options, "no-sched", NULL));
    options->record.command = command;
    options->record.tell = keep_note;
    struct nsp_record_result result;
    NSP_TRY(nsp_record(&options->record, &result));
    if (result.status || !result.functions_called)
        return nsp_error_create("a traced program ended with status %d, after calls of %s "
                                "function%s%s%s",
                                result.status, nsp_format_count(result.functions_called).text,
                                nsp_plural(result.functions_called), latest_note ? ": " : "",
                                latest_note ? latest_note : "");
    return conclude(trial, NSP_WORKS_HERE, "started /bin/sh and traced it");
}

static struct nsp_error *do_nothing(struct nsp_pause *pause)
{
    (void)pause;
    return NULL;
}

static struct nsp_error *try_attaching(const struct trial *trial)
{
    NSP_TRY(nsp_access_check(trial->sibling));
    NSP_TRY(nsp_pause_run(&(struct nsp_pause){.pid = trial->sibling, .work = do_nothing}));
    return conclude(trial, NSP_WORKS_HERE, "paused and resumed a running process");
}

static struct nsp_error *open_samples(const struct trial *trial, struct nsp_sample_event *event)
{
    return nsp_sample_event_open(event, trial->sibling,
                                 (struct nsp_sampling_options){.hz = NSP_USUAL_HZ}, true);
}

static struct nsp_error *try_perf_events(const struct trial *trial)
{
    struct nsp_sample_event event = {0};
    NSP_TRY(open_samples(trial, &event));
    return conclude(trial, NSP_WORKS_HERE, "samples are taken by %s", event.name);
}

static struct nsp_error *try_kernel_frames(const struct trial *trial)
{
    struct nsp_sample_event event = {0};
    NSP_TRY(open_samples(trial, &event));
    if (event.attributes.exclude_kernel)
        return nsp_error_create("sampling the kernel " NSP_KERNEL_TAKES);
    if (!nsp_kernel_has_names())
        return conclude(trial, NSP_WORKS_IN_PART,
                        "they lack names; record as root, with kernel.kptr_restrict at 1 or less");
    return conclude(trial, NSP_WORKS_HERE, "sampled, with their names");
}

static struct nsp_error *try_locked_memory(const struct trial *trial)
{
    struct nsp_sample_event event = {0};
    NSP_TRY(open_samples(trial, &event));
    uint32_t copy = event.attributes.sample_stack_user;
    NSP_AUTO_FREE char *found = nsp_format("a ring holds %s of samples, with %u KB of each stack",
                                           nsp_format_time((double)event.ring_ns).text, copy >> 10);
    if (event.is_cramped)
        return conclude(trial, NSP_WORKS_IN_PART,
                        "%s, so some may be lost or cut short; raise `ulimit -l` or "
                        "kernel.perf_event_mlock_kb",
                        found);
    return conclude(trial, NSP_WORKS_HERE, "%s", found);
}

static struct nsp_error *try_hardware_counters(const struct trial *trial)
{
    struct nsp_counters counters = {0};
    NSP_TRY(nsp_counters_add(&counters, "cycles,instructions"));
    NSP_TRY(nsp_counters_try(&counters));
    return conclude(trial, NSP_WORKS_HERE, "cycles and instructions can be read");
}

static void ignore_event(void *context, const char *name, const char *description)
{
    (void)context, (void)name, (void)description;
}

static struct nsp_error *try_libraries(const struct trial *trial)
{
    const struct {
        struct nsp_error *err;
        const char *package;
    } loads[] = {
        {nsp_ipt_load(&(struct nsp_ipt){0}), "libipt2"},
        {nsp_jansson_load(&(struct nsp_jansson){0}), "libjansson4"},
        {nsp_pfm_list(ignore_event, NULL), "libpfm4"},
    };
    NSP_AUTO_FREE char *causes = NULL;
    NSP_AUTO_FREE char *packages = NULL;
    for (size_t i = 0; i < NSP_LENGTH(loads); i++) {
        if (!loads[i].err)
            continue;
        nsp_text_append(&causes, "; ", "%s", loads[i].err->message);
        nsp_text_append(&packages, " ", "%s", loads[i].package);
        nsp_error_destroy(loads[i].err);
    }
    if (causes)
        return nsp_error_create("%s. On Debian, install %s", causes, packages);
    return conclude(trial, NSP_WORKS_HERE, "libipt, Jansson and libpfm4 load");
}

static struct nsp_error *try_page(const struct trial *trial)
{
    NSP_TRY(nsp_page_check_built());
    return conclude(trial, NSP_WORKS_HERE, "built in");
}

static struct nsp_error *try_adapter(const struct trial *trial)
{
    struct nsp_adapter adapter = {0};
    NSP_TRY(nsp_adapter_open(trial->runtime, &adapter));
    return conclude(trial, NSP_WORKS_HERE, "%s", adapter.path);
}

static struct nsp_error *try_java_agent(const struct trial *trial)
{
    NSP_AUTO_FREE char *path = NULL;
    NSP_TRY(nsp_java_agent_find(&path));
    return conclude(trial, NSP_WORKS_HERE, "%s", path);
}

static struct nsp_error *try_python_adapter(const struct trial *trial)
{
    NSP_AUTO_FREE char *path = NULL;
    NSP_TRY(nsp_python_adapter_find(&path));
    return conclude(trial, NSP_WORKS_HERE, "%s", path);
}

/* Each runs in a process that then ends, so it need release nothing. */
static const struct check {
    const char *name, *purpose;
    struct nsp_error *(*run)(const struct trial *trial);
    bool is_essential;
} checks[] = {
    {"fsgsbase", "record", try_fsgsbase, true},
    {"tsc", "record", try_tsc, true},
    {"ptrace", "record", try_recording, true},
    {"attach", "record -p, and top", try_attaching, false},
    {"perf-events", "--sample, --counters, and time off the CPU", try_perf_events, false},
    {"kernel-frames", "time in the kernel, with --sample", try_kernel_frames, false},
    {"locked-memory", "deep stacks and high rates, with --sample", try_locked_memory, false},
    {"hardware-counters", "--counters such as ipc", try_hardware_counters, false},
    {"libraries", "importing Intel PT, and the CPU's own counter names", try_libraries, false},
    {"page", "html", try_page, false},
    {"adapter-jvm", "Java's frames, with --sample", try_java_agent, false},
    {"adapter-python", "Python's frames, with --sample", try_python_adapter, false},
};

static _Noreturn void make_check(const struct check *check, const struct trial *trial)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    struct nsp_error *err = check->run(trial);
    if (err)
        conclude(trial, NSP_FAILS_HERE, "%s", err->message);
    _exit(0);
}

static void await_check(const struct trial *trial, pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!WIFSIGNALED(status))
        return;
    conclude(
        trial, NSP_FAILS_HERE, "the attempt was killed by SIG%s%s", sigabbrev_np(WTERMSIG(status)),
        WTERMSIG(status) == SIGSYS ? "; a seccomp filter forbids one of its system calls" : "");
}

static pid_t start_idler(void)
{
    pid_t parent = getpid(), idler = fork();
    if (idler)
        return idler;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}

static struct nsp_finding examine(const struct check *check, const struct nsp_runtime *runtime)
{
    struct nsp_finding *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        nsp_out_of_memory();
    snprintf(shared->name, sizeof shared->name, "%s", check->name);
    snprintf(shared->purpose, sizeof shared->purpose, "%s", check->purpose);
    shared->is_essential = check->is_essential;
    struct trial trial = {shared, start_idler(), runtime};
    conclude(&trial, NSP_FAILS_HERE, "the attempt ended without a result");
    pid_t child = trial.sibling < 0 ? -1 : fork();
    if (!child)
        make_check(check, &trial);
    if (child > 0)
        await_check(&trial, child);
    else
        conclude(&trial, NSP_FAILS_HERE, "cannot start a process: %s; see `ulimit -u`",
                 strerror(errno));
    if (trial.sibling > 0)
        nsp_launch_cancel(trial.sibling);
    struct nsp_finding finding = *shared;
    munmap(shared, sizeof *shared);
    return finding;
}

struct nsp_findings nsp_examine_machine(void)
{
    struct nsp_findings findings = {0};
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < NSP_LENGTH(checks); i++)
        NSP_PUSH(&findings, examine(&checks[i], NULL));
    for (const struct nsp_runtime *runtime = nsp_runtimes;
         runtime < nsp_runtimes + nsp_runtime_count; runtime++) {
        if (!runtime->adapter)
            continue;
        NSP_AUTO_FREE char *name = nsp_format("adapter-%s", runtime->adapter);
        NSP_AUTO_FREE char *purpose = nsp_format("the calls of %s", runtime->title);
        NSP_PUSH(&findings, examine(&(struct check){name, purpose, try_adapter, false}, runtime));
    }
    return findings;
}
