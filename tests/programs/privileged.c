/* Harmless: it says what it has been given, or asks libnanospan to start something. */
#include "program.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static void tell(void)
{
    printf("ids %d %d\n", geteuid(), getegid());
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));)
        printf("descriptor %s\n", entry->d_name);
    FILE *status = fopen("/proc/self/status", "r"), *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "CapEff", 6) || !strncmp(line, "TracerPid", 9))
            fputs(line, stdout);
    for (char line[512]; fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:nanospan"))
            puts("shares the pool");
    fclose(status);
    fclose(maps);
}

static void wait_for_input(void)
{
    puts("ready");
    getchar();
}

/* As root may, without giving up what an exec grants. */
static void confine_and_exec(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}))
        exit(77);
    REQUIRE(!setresuid(1, 1, 1));
    execv(arguments[2], arguments + 2);
    REQUIRE(false);
}

#ifdef WITH_LIBRARY
#include <nanospan/instrument.h>
#include <nanospan/record.h>

static void print(struct nsp_error *err)
{
    puts(err ? nsp_error_message(err) : "done");
    nsp_error_destroy(err);
}

static void start_recorders(void)
{
    char *command[] = {"/bin/true", NULL};
    struct nsp_options *options = nsp_options_create();
    struct nsp_process *process = NULL;
    int status = 0;
    print(nsp_record_relaunch(command, NULL));
    print(nsp_process_launch(command, options, &process));
    pid_t child = fork(); /* A process can be the recorder only once. */
    print(child ? nsp_recorder_launch(command, options, &status)
                : nsp_recorder_attach(getppid(), options));
    if (child)
        reap(child);
    fflush(stdout);
    _exit(0); /* LeakSanitizer cannot stop a set-user-ID process. */
}

static void clip_as_user(void)
{
    REQUIRE(!setresgid(1, 1, 1) && !setresuid(1, 1, 1));
    for (char **path = arguments + 2; *path; path++) {
        struct nsp_clip *clip = NULL;
        struct nsp_error *err = nsp_record_start(*path, &clip);
        print(err ? err : nsp_record_stop(clip));
    }
    fflush(stdout);
    _exit(0);
}

MAIN(SCENARIO(tell), SCENARIO(wait_for_input), SCENARIO(confine_and_exec),
     SCENARIO(start_recorders), SCENARIO(clip_as_user))
#else
MAIN(SCENARIO(tell), SCENARIO(wait_for_input), SCENARIO(confine_and_exec))
#endif
