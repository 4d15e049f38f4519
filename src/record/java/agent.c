#include "record/java/agent.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file_identity.h"
#include "jvm/attach.h"
#include "jvm/link.h"
#include "process/access.h"
#include "process/arguments.h"
#include "process/installation.h"
#include "process/memory.h"
#include "record/adapters/adapters.h"

static void note_failure(struct nsp_session *session, struct nsp_error *err)
{
    if (err && err->code != ESRCH)
        nsp_session_note(
            session,
            "a JVM runs without nanospan's agent, so some of its frames may lack names: %s",
            err->message);
    nsp_error_destroy(err);
}

struct nsp_error *nsp_java_agent_find(char **path)
{
    *path = nsp_adapter_path(NSP_JVM_AGENT);
    return *path ? NULL
                 : nsp_error_create(NSP_ADAPTER_PREFIX NSP_JVM_AGENT
                                    ".so is missing; install a JDK, such as default-jdk-headless, "
                                    "and build nanospan again");
}

static bool sees_same_file(pid_t pid, const char *path)
{
    NSP_AUTO_FREE char *inside = nsp_format("/proc/%d/root%s", pid, path);
    return nsp_paths_meet(path, inside);
}

static bool anyone_may_read(const char *path)
{
    NSP_AUTO_FREE char *part = nsp_strdup(path);
    for (mode_t needed = S_IROTH; part[1]; needed = S_IXOTH, dirname(part)) {
        struct stat file;
        if (stat(part, &file) || !(file.st_mode & needed))
            return false;
    }
    return true;
}

/* A JVM refuses to start if it cannot load an agent that it is given. */
static struct nsp_error *check_loadable(pid_t pid, const char *agent)
{
    static const char loader[] = "/lib64/ld-linux-x86-64.so.2";
    struct nsp_task_status status;
    if (!nsp_task_status_read(pid, &status))
        return nsp_error_system(ESRCH, "it has ended");
    if (strchr(agent, '='))
        return nsp_error_create("its path, %s, has a '='; move nanospan", agent);
    if (!sees_same_file(pid, agent) || (status.user != geteuid() && !anyone_may_read(agent)))
        return nsp_error_create("it cannot read %s", agent);
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    NSP_TRY(nsp_maps_read(pid, &maps));
    NSP_AUTO_FREE char *ours = realpath(loader, NULL);
    NSP_EACH (mapping, &maps)
        if (ours && !strcmp(mapping->path, ours) && sees_same_file(pid, ours))
            return NULL;
    return nsp_error_create("it has another C library");
}

/* What an option for the JVM has to start with; NULL if this is none of the JDK's launchers. */
static const char *option_prefix(pid_t pid)
{
    static const char tools[] =
        "jar jarsigner javac javadoc javap jconsole jdb jdeprscan jdeps jfr "
        "jimage jlink jmod jnativescan jpackage jrunscript jshell jwebserver "
        "keytool rmiregistry serialver";
    NSP_AUTO_FREE char *program = nsp_proc_executable(pid);
    const char *name = program ? strrchr(program, '/') : NULL;
    if (!name || (strcmp(name + 1, "java") != 0 && !nsp_listed(tools, name + 1)))
        return NULL;
    NSP_AUTO_FREE char *library =
        nsp_format("/proc/%d/root%.*s/../lib/libjli.so", pid, (int)(name - program), program);
    NSP_AUTO_FREE char *older =
        nsp_format("/proc/%d/root%.*s/../lib/jli/libjli.so", pid, (int)(name - program), program);
    if (access(library, F_OK) && access(older, F_OK))
        return NULL;
    return strcmp(name + 1, "java") ? "-J" : "";
}

/* Whether the text is among its arguments, in a file of them, or in its environment. */
static bool was_given(pid_t pid, const char *text)
{
    size_t size = 0, environment_size = 0;
    NSP_AUTO_FREE char *arguments = nsp_proc_read(pid, "cmdline", &size);
    NSP_AUTO_FREE char *environment = nsp_proc_read(pid, "environ", &environment_size);
    if (environment && memmem(environment, environment_size, text, strlen(text)))
        return true;
    for (const char *at = arguments; arguments && at < arguments + size; at += strlen(at) + 1) {
        if (strstr(at, text))
            return true;
        if (*at != '@')
            continue;
        NSP_AUTO_FREE char *name = nsp_format("%s/%s", at[1] == '/' ? "root" : "cwd", at + 1);
        NSP_AUTO_FREE char *path = nsp_format("/proc/%d/%s", pid, name);
        struct stat file;
        NSP_AUTO_FREE char *more =
            !stat(path, &file) && S_ISREG(file.st_mode) ? nsp_proc_read(pid, name, NULL) : NULL;
        if (more && strstr(more, text))
            return true;
    }
    return false;
}

static struct nsp_error *check_welcome(pid_t pid)
{
    static const char *const archiving[] = {"-Xshare:dump",
                                            "-XX:ArchiveClassesAtExit",
                                            "-XX:+AutoCreateSharedArchive",
                                            "-XX:AOTMode=create",
                                            "-XX:AOTMode=record",
                                            "-XX:AOTCacheOutput",
                                            "-XX:+RecordDynamicDumpInfo"};
    for (size_t i = 0; i < NSP_LENGTH(archiving); i++)
        if (was_given(pid, archiving[i]))
            return nsp_error_create("%s does not allow one", archiving[i]);
    return NULL;
}

/* Each goes before the last. */
static struct nsp_error *add_option(struct nsp_tracee *tracee, const char *prefix, const char *name)
{
    NSP_AUTO_FREE char *option = nsp_format("%s%s", prefix, name);
    NSP_TRY(nsp_tracee_insert_argument(tracee, option));
    return nsp_tracee_store_registers(tracee);
}

static struct nsp_error *add(struct nsp_tracee *tracee, const char *prefix)
{
    pid_t pid = tracee->pid;
    NSP_TRY(nsp_tracee_init(tracee, pid));
    NSP_TRY(add_option(tracee, prefix, "-XX:+DebugNonSafepoints"));
    NSP_TRY(add_option(tracee, prefix, "-XX:+UnlockDiagnosticVMOptions"));
    NSP_AUTO_FREE char *agent = NULL;
    NSP_TRY(nsp_java_agent_find(&agent));
    NSP_TRY(check_loadable(pid, agent));
    NSP_TRY(check_welcome(pid));
    NSP_AUTO_FREE char *option = nsp_format("-agentpath:%s=" NSP_JVM_LINK_OPTION, agent);
    return add_option(tracee, prefix, option);
}

void nsp_java_agent_add(struct nsp_session *session, pid_t pid)
{
    const char *prefix = session->options->sampling.hz ? option_prefix(pid) : NULL;
    struct nsp_tracee tracee = {.pid = pid, .memory = -1};
    note_failure(session, prefix ? add(&tracee, prefix) : NULL);
    nsp_close_slot(&tracee.memory);
}

static void drop_elf(struct nsp_elf **elf)
{
    nsp_elf_destroy(*elf);
}

static struct nsp_error *attach(const struct nsp_target *target, const struct nsp_mapping *library)
{
    NSP_AUTO_FREE char *agent = NULL;
    NSP_TRY(nsp_java_agent_find(&agent));
    NSP_TRY(check_loadable(target->pid, agent));
    NSP_CLEANUP(drop_elf) struct nsp_elf *elf = nsp_target_open_library(target, library);
    if (!elf)
        return nsp_error_create("%s cannot be read", library->path);
    uint64_t bias = 0;
    if (!nsp_mapping_bias(elf, library, &bias))
        return nsp_error_create("%s is not the file that it loaded", library->path);
    NSP_AUTO_CLOSE int memory = -1;
    struct nsp_error *err = nsp_memory_open(target->pid, &memory);
    int code = err ? err->code : 0;
    nsp_error_destroy(err);
    if (code)
        return nsp_access_explain(target->pid, code);
    NSP_CLEANUP(nsp_jvm_tables_deinit) struct nsp_jvm_tables tables = {0};
    NSP_TRY(nsp_jvm_tables_init(&tables, memory, elf, bias));
    return nsp_jvm_attach_agent(target->pid, &tables, agent, NSP_JVM_LINK_OPTION);
}

void nsp_java_agent_attach(struct nsp_session *session, pid_t pid)
{
    NSP_CLEANUP(nsp_target_deinit) struct nsp_target target = {.session = session, .pid = pid};
    if (session->options->sampling.hz)
        nsp_error_destroy(nsp_maps_read(pid, &target.maps));
    NSP_EACH (mapping, &target.maps) {
        const char *name = strrchr(mapping->path, '/');
        if (mapping->executable && name && !strcmp(name + 1, NSP_JVM_LIBRARY)) {
            note_failure(session, attach(&target, mapping));
            return;
        }
    }
}
