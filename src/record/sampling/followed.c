#include "record/sampling/followed.h"

#include "process/procfs.h"
#include "record/sites/selection.h"

enum verdict {
    WANTED = 1,
    UNWANTED,
    UNDECIDED, /* Its program is the next thing that it maps. */
};

/* A thread is named after the file that was run, which may be a script or a link. */
static void decide(struct nsp_followed *followed, uint32_t pid, const char *path, const char *name)
{
    nsp_map_put(&followed->verdicts, pid,
                nsp_select_executable(followed->session, path, name) ? WANTED : UNWANTED);
}

void nsp_followed_init(struct nsp_followed *followed, struct nsp_session *session, pid_t root)
{
    *followed = (struct nsp_followed){session, root, {0}};
    if (!session->options->executables.count)
        return;
    NSP_AUTO_FREE char *path = nsp_proc_executable(nsp_proc_live_thread(root));
    const char *command = session->options->command[0];
    if (path)
        decide(followed, (uint32_t)root, path, command ? command : path);
}

void nsp_followed_change(struct nsp_followed *followed, const struct nsp_machine *machine,
                         const struct nsp_change *change)
{
    if (!followed->session->options->executables.count)
        return;
    if (change->kind == NSP_CHANGE_EXEC)
        nsp_map_put(&followed->verdicts, change->pid, UNDECIDED);
    else if (change->kind == NSP_CHANGE_FORK)
        nsp_map_put(&followed->verdicts, change->pid,
                    nsp_map_get(&followed->verdicts, change->parent.pid) == WANTED ? WANTED
                                                                                   : UNWANTED);
    else if (change->kind == NSP_CHANGE_MAP && change->mapping.inode &&
             nsp_map_get(&followed->verdicts, change->pid) == UNDECIDED)
        decide(followed, change->pid, change->mapping.binary->path,
               nsp_machine_thread_name(machine, change->pid));
}

bool nsp_is_followed(const struct nsp_followed *followed, uint32_t pid)
{
    const struct nsp_record_options *options = followed->session->options;
    return (!options->no_follow || pid == (uint32_t)followed->root) &&
           (!options->executables.count || nsp_map_get(&followed->verdicts, pid) == WANTED);
}

void nsp_followed_deinit(struct nsp_followed *followed)
{
    nsp_map_deinit(&followed->verdicts);
}
