/* Probes of every kind. It is C and C++ both; with LIBRARY, it is the library that it loads. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#include <nanospan/probe.h>

#ifdef __cplusplus
extern "C" {
#endif
int plug_in(int n);
#ifdef __cplusplus
}
#endif

#ifdef LIBRARY
int plug_in(int n)
{
    NSP_PROBE_DATA(plugged, n);
    return n + 1;
}
#else
static volatile int three = 3, returned;
static struct {
    unsigned flag : 3;
} bits = {5};

static inline __attribute__((always_inline)) void copied(int n)
{
    NSP_PROBE_DATA(inlined, n % 2);
}

__attribute__((noinline)) static int scoped(int n)
{
    NSP_SCOPE(block);
    if (n == 1)
        return 1;
    NSP_PROBE(late);
    return 0;
}

__attribute__((noinline)) static void handle(int n)
{
    NSP_TXN_SCOPE(order);
    NSP_PROBE(parsed);
    copied(n);
    returned = scoped(n);
    copied(n + 1);
}

static void *resume(void *job)
{
    NSP_TXN_RESUME(job, job);
    NSP_TXN_END(job);
    return NULL;
}

int never_called(void);
int never_called(void)
{
    NSP_PROBE(unused);
    return three;
}

int main(int argc, char **argv)
{
    int evaluated = 0;
    for (int n = 0; n < three; n++)
        handle(n);
    NSP_PROBE_DATA(values, -three, UINT64_MAX, three / 2.0, (void *)0x1234);
    NSP_PROBE_DATA(narrow, (signed char)-three, bits.flag, 0.1f, "a,\"{|}"[three - 2]);
    NSP_PROBE_DATA(once, ++evaluated, sizeof(int (*)(int, int)));

    pthread_t thread;
    NSP_TXN_BEGIN(job);
    NSP_TXN_SUSPEND(job, (void *)0x77);
    pthread_create(&thread, NULL, resume, (void *)0x77);
    pthread_join(thread, NULL);
#ifdef LOADS
    for (int n = 0; argc > 1 && n < 2; n++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        ((int (*)(int))dlsym(library, "plug_in"))(n);
        dlclose(library);
    }
#endif
    (void)argc, (void)argv;
    printf("%d\n", evaluated);
    return 0;
}
#endif
