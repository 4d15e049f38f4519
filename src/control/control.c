/* The program's side of <nanospan/record.h>. The recorder's is record/clips.c. */
#include "nanospan/record.h"

#include <errno.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "base/vector.h"
#include "runtime/clip_request.h"

/* Keeps a program that the recorder leaves untraced from relaunching itself for ever. */
#define RELAUNCHED "NANOSPAN_RELAUNCHED"

struct nsp_clip {
    struct nsp_clip_request request;
};

/* False if no recorder answered. */
static bool ask(struct nsp_clip_request *request, enum nsp_clip_action action)
{
    request->action = action;
    request->answer.given = 0;
    int saved = errno;
    (void)prctl(NSP_PRCTL_CLIP, request, 0UL, 0UL, 0UL);
    errno = saved;
    return request->answer.given;
}

static struct nsp_error *refusal_of(const struct nsp_clip_request *request)
{
    return *request->answer.refusal ? nsp_error_create("%s", request->answer.refusal) : NULL;
}

static struct nsp_error *become_recorder(char *const *argv, const char *const *options)
{
    NSP_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return nsp_error_system(errno, "cannot find this program's file");
    struct NSP_VECTOR(const char *) words NSP_AUTO_VECTOR = {0};
    static const char *const start[] = {"nanospan", "record", "--on-request", "--quiet"};
    for (size_t i = 0; i < NSP_LENGTH(start); i++)
        NSP_PUSH(&words, start[i]);
    for (; options && *options; options++)
        NSP_PUSH(&words, *options);
    NSP_PUSH(&words, "--");
    NSP_PUSH(&words, program);
    for (size_t i = 1; argv[0] && argv[i]; i++)
        NSP_PUSH(&words, argv[i]);
    NSP_PUSH(&words, NULL);

    if (setenv(RELAUNCHED, "1", 1) == 0)
        execvp(start[0], (char *const *)words.items);
    struct nsp_error *err = nsp_error_system(errno, "cannot run nanospan from PATH");
    unsetenv(RELAUNCHED);
    return err;
}

struct nsp_error *nsp_record_relaunch(char *const *argv, const char *const *options)
{
    /* The recorder remembers nothing of a start, so this one needs no stop. */
    struct nsp_clip_request request = {0};
    if (ask(&request, NSP_CLIP_START))
        return refusal_of(&request);
    if (getauxval(AT_SECURE)) /* Its user would choose, by PATH, what gets the privileges. */
        return nsp_error_create("a program that is set-user-ID, set-group-ID or has file "
                                "capabilities cannot relaunch itself; record it as root");
    if (getenv(RELAUNCHED))
        return nsp_error_create("nanospan was started, but does not trace this process");
    return become_recorder(argv, options);
}

/* The recorder has a working directory of its own. */
static struct nsp_error *set_path(struct nsp_clip_request *request, const char *path)
{
    if (!*path)
        return nsp_error_create("a clip needs the name of a file");
    NSP_AUTO_FREE char *directory = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !directory)
        return nsp_error_system(errno, "cannot create %s", path);
    int length = snprintf(request->path, sizeof request->path, "%s%s%s", directory ? directory : "",
                          directory ? "/" : "", path);
    return (size_t)length < sizeof request->path
               ? NULL
               : nsp_error_system(ENAMETOOLONG, "cannot create a clip");
}

struct nsp_error *nsp_record_start(const char *path, struct nsp_clip **out)
{
    NSP_AUTO_FREE struct nsp_clip *clip = nsp_alloc(1, sizeof *clip);
    NSP_TRY(set_path(&clip->request, path));
    if (!ask(&clip->request, NSP_CLIP_START))
        return nsp_error_create("this process is not being recorded: run it under `nanospan record "
                                "--on-request`, or call nsp_record_relaunch first");
    NSP_TRY(refusal_of(&clip->request));
    *out = clip;
    clip = NULL;
    return NULL;
}

struct nsp_error *nsp_record_stop(struct nsp_clip *clip)
{
    if (!clip)
        return NULL;
    clip->request.stop_ticks = __builtin_ia32_rdtsc();
    struct nsp_error *err = ask(&clip->request, NSP_CLIP_STOP)
                                ? refusal_of(&clip->request)
                                : nsp_error_create("cannot save %s: the recorder has ended, or can "
                                                   "no longer reach this process",
                                                   clip->request.path);
    free(clip);
    return err;
}
