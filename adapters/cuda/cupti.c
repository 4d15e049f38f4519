/* Starts CUPTI when the driver starts, which a process that forks does only in the child that uses
 * it. Stops it at exit, or when the program wants it for itself: it serves only one. */
#include "adapters/cuda/cupti.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FLUSH_US = 100000 /* So that a crash loses little. */
};

struct cupti cupti;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Guards the next three. */
static bool was_tried;
static CUpti_SubscriberHandle subscriber; /* NULL unless it is running. */
static pid_t owner;

static __thread bool
    is_ours; /* This thread holds the lock. CUPTI and the driver call each other. */

static bool take_lock(void)
{
    if (is_ours || (owner && owner != getpid()))
        return false;
    pthread_mutex_lock(&lock);
    return is_ours = true;
}

static void give_lock(void)
{
    is_ours = false;
    pthread_mutex_unlock(&lock);
}

static void *flush_now_and_then(void *unused)
{
    pthread_setname_np(pthread_self(), "nanospan-cupti");
    for (bool runs = true; runs;) {
        usleep(FLUSH_US);
        take_lock();
        runs = subscriber;
        if (runs)
            cupti.ActivityFlushAll(0);
        give_lock();
    }
    return unused;
}

static void start_flusher(void)
{
    pthread_attr_t attributes;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_create(&thread, &attributes, flush_now_and_then, NULL);
    pthread_attr_destroy(&attributes);
}

/* Returns whether it was running. Needs the lock. */
static bool stop(void)
{
    was_tried = true;
    if (!subscriber)
        return false;
    stop_activities();
    cupti.Unsubscribe(subscriber);
    subscriber = NULL;
    NSP_FIRE(NSP_TELLS_DEVICES, "devices", "on", 0);
    return true;
}

static void stop_at_exit(void)
{
    if (!take_lock())
        return;
    stop();
    give_lock();
}

static bool open_cupti(void)
{
    void *library = dlopen(CUPTI_FILE, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        library = dlopen(CUPTI_FOLDER "/" CUPTI_FILE, RTLD_LAZY | RTLD_LOCAL);
    bool has_all = library;
#define LOOK_UP(name)                                                                              \
    has_all = has_all && (cupti.name = (__typeof__(cupti.name))dlsym(library, "cupti" #name));
    CUPTI_FUNCTIONS(LOOK_UP)
    dlerror();
    return has_all;
}

static void start(void)
{
    was_tried = true;
    owner = getpid();
    if (!open_cupti()) {
        nsp_send_note("there are no times from the GPU, because %s cannot be loaded: it is in "
                      "CUDA's toolkit, and LD_LIBRARY_PATH can lead to it",
                      CUPTI_FILE);
        return;
    }
    CUptiResult result = subscribe_to_driver(&subscriber);
    result = result ? result : start_activities();
    if (result) {
        const char *reason = "an unknown error";
        cupti.GetResultString(result, &reason);
        nsp_send_note("there are no times from the GPU, because CUPTI gave %s", reason);
        if (subscriber)
            cupti.Unsubscribe(subscriber);
        subscriber = NULL;
        return;
    }
    NSP_FIRE(NSP_TELLS_DEVICES, "devices", "on", 1);
    start_flusher();
    atexit(stop_at_exit);
}

/* The driver's start */

typedef CUresult init_function(unsigned flags);

static CUresult init_and_start(init_function *init, unsigned flags)
{
    CUresult result = init(flags);
    if (result == CUDA_SUCCESS && take_lock()) {
        if (!was_tried)
            start();
        give_lock();
    }
    return result;
}

NSP_ORIGINAL(init_function, cuInit);
NSP_WRAPPER(CUresult, cuInit, unsigned flags)
{
    return init_and_start(nsp_original_cuInit, flags);
}

/* A runtime asks the driver for its functions' addresses, and first for that of the one to ask. */

#undef cuGetProcAddress
typedef CUresult finder(const char *name, void **function, int version, uint64_t flags,
                        void *found);
NSP_ORIGINAL(finder, cuGetProcAddress);
NSP_ORIGINAL(finder, cuGetProcAddress_v2);
static void substitute(const char *name, void **function, int version);

#define FINDER(symbol)                                                                             \
    NSP_WRAPPER(CUresult, symbol, const char *name, void **function, int version, uint64_t flags,  \
                void *found)                                                                       \
    {                                                                                              \
        CUresult result = nsp_original_##symbol(name, function, version, flags, found);            \
        if (result == CUDA_SUCCESS && *function)                                                   \
            substitute(name, function, version);                                                   \
        return result;                                                                             \
    }
FINDER(cuGetProcAddress)
FINDER(cuGetProcAddress_v2)

static void substitute(const char *name, void **function, int version)
{
    enum {
        FIRST_OF_V2 = 12000
    };
    if (!strcmp(name, "cuInit"))
        *function = (void *)nsp_wrapper_cuInit;
    else if (!strcmp(name, "cuGetProcAddress"))
        *function = version >= FIRST_OF_V2 ? (void *)nsp_wrapper_cuGetProcAddress_v2
                                           : (void *)nsp_wrapper_cuGetProcAddress;
}

/* The program's own use of CUPTI. These take at most four words. */

static void give_way(void)
{
    if (!take_lock())
        return;
    bool was_tried_before = was_tried;
    if (stop() || !was_tried_before)
        NSP_NOTE("the program uses CUPTI itself, so from then on there are no times from the GPU");
    give_lock();
}

#define GIVES_WAY(symbol)                                                                          \
    NSP_ORIGINAL(CUptiResult(long, long, long, long), symbol);                                     \
    NSP_WRAPPER(CUptiResult, symbol, long a, long b, long c, long d)                               \
    {                                                                                              \
        give_way();                                                                                \
        return nsp_original_##symbol(a, b, c, d);                                                  \
    }
GIVES_WAY(cuptiSubscribe)
GIVES_WAY(cuptiSubscribe_v2)
GIVES_WAY(cuptiActivityRegisterCallbacks)
GIVES_WAY(cuptiActivityRegisterTimestampCallback)
GIVES_WAY(cuptiActivityEnable)
