#include "record/job.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "process/procfs.h"
#include "trace/rank_folder.h"
#include "trace/records.h"

/* As /dev/null and pipes are. */
static bool is_special(const char *path)
{
    struct stat file;
    return !stat(path, &file) && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode);
}

struct nsp_error *nsp_job_join(struct nsp_session *session)
{
    struct nsp_record_options *options = session->options;
    struct nsp_record_result *result = session->result;
    if (options->pid || options->remote || options->keep.on_request ||
        is_special(options->output) || !nsp_launcher_read(&result->launcher))
        return NULL;
    size_t length = strlen(options->output);
    while (length > 1 && options->output[length - 1] == '/')
        length--;
    NSP_PUSH(&options->texts, nsp_format("%.*s", (int)length, options->output));
    const char *folder = NSP_LAST(&options->texts);
    NSP_TRY(nsp_rank_folder_join(folder, result->launcher.job, &result->speaks_for_job));
    NSP_PUSH(&options->texts, nsp_format("%s/rank-%u", folder, result->launcher.rank));
    options->output = NSP_LAST(&options->texts);
    result->folder = folder;
    return NULL;
}

static void tell_nobody(const char *message)
{
    (void)message;
}

void nsp_job_announce(struct nsp_session *session)
{
    const struct nsp_record_result *result = session->result;
    if (!result->folder)
        return;
    nsp_job_add_rank(session,
                     (struct nsp_trace_rank){0, result->launcher.rank, result->launcher.size});
    if (!result->speaks_for_job)
        session->options->tell = tell_nobody;
}

/* A time namespace shifts the monotonic clocks of one boot. */
static char *name_clock(void)
{
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool is_known = file && fgets(boot, sizeof boot, file);
    if (file)
        fclose(file);
    struct stat space = {0};
    (void)stat("/proc/self/ns/time", &space);
    return is_known
               ? nsp_format("%.*s/%ju", (int)strcspn(boot, "\n"), boot, (uintmax_t)space.st_ino)
               : nsp_strdup("");
}

static void put_host(struct nsp_bytes *records, char *job)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    NSP_AUTO_FREE char *clock = name_clock();
    uint64_t monotonic_ns = nsp_instant_now().ns;
    uint64_t unix_ns = nsp_clock_ns(CLOCK_REALTIME);
    nsp_put_host(records, &(struct nsp_trace_host){name, clock, job, unix_ns, monotonic_ns});
}

void nsp_job_add_rank(struct nsp_session *session, struct nsp_trace_rank rank)
{
    struct nsp_record_result *result = session->result;
    NSP_AUTO_VECTOR struct nsp_bytes records = {0};
    if (!result->has_ranks)
        put_host(&records, result->folder ? result->launcher.job : "");
    result->has_ranks = true;
    nsp_put_rank(&records, rank);
    nsp_recording_add_record(session->recording, &records);
}
