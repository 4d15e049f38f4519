/* Uses libraries built from codec.c: one that it links to, and those that its arguments name. */
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>

typedef unsigned encoder(unsigned rounds, void (*progress)(void));
encoder encode;

BUSY_FUNCTION(progress)

TRACED void linked(void)
{
    REPEAT (4)
        printf("%u\n", encode(25, progress));
}

TRACED void use_plugin(void *plugin)
{
    REQUIRE(plugin);
    ((encoder *)dlsym(plugin, "encode"))(10, progress);
    dlclose(plugin);
}

TRACED void reload(void)
{
    REPEAT (6)
        for (char **path = arguments + 2; *path; path++)
            use_plugin(dlopen(*path, RTLD_LAZY));
}

TRACED void reload_in_new_namespace(void)
{
#ifdef LM_ID_NEWLM
    REPEAT (6)
        use_plugin(dlmopen(LM_ID_NEWLM, arguments[2], RTLD_NOW));
#endif
}

TRACED void *reload_one(void *path)
{
    REPEAT (6)
        use_plugin(dlopen(path, RTLD_NOW));
    return NULL;
}

TRACED void reload_in_threads(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, reload_one, arguments[2]));
    reload_one(arguments[3]);
    pthread_join(thread, NULL);
}

TRACED void reload_in_processes(void)
{
    pid_t child = fork();
    reload_one(arguments[child ? 2 : 3]);
    if (child)
        REQUIRE(reap(child) == 0);
}

/* Loads them all, and then every other one anew. */
TRACED void load_many(void)
{
    void *plugins[100];
    size_t count = 0;
    while (count < LENGTH(plugins) && arguments[count + 2])
        count++;
    for (size_t stride = 1; stride <= 2; stride++) {
        for (size_t i = 0; stride > 1 && i < count; i += stride)
            dlclose(plugins[i]);
        for (size_t i = 0; i < count; i += stride) {
            REQUIRE(plugins[i] = dlopen(arguments[i + 2], RTLD_NOW));
            ((encoder *)dlsym(plugins[i], "encode"))(1, progress);
        }
    }
}

/* One path names two libraries in turn. */
TRACED void reload_replaced(void)
{
    for (char **path = arguments + 2; *path; path++) {
        REQUIRE(!link(*path, "libcurrent.so"));
        reload_one("./libcurrent.so");
        unlink("libcurrent.so");
    }
}

TRACED void use_libc(void)
{
    long (*volatile parse)(const char *, char **, int) = strtol;
    long total = 0;
    REPEAT (321)
        total += parse("12", NULL, 10) + (getpgrp() > 0);
    printf("%ld\n", total);
}

MAIN(SCENARIO(linked), SCENARIO(reload), SCENARIO(load_many), SCENARIO(reload_in_new_namespace),
     SCENARIO(reload_in_threads), SCENARIO(reload_in_processes), SCENARIO(reload_replaced),
     SCENARIO(use_libc))
