/* Calls of `chosen`, with things happening inside and around them. */
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#ifdef PLUGIN

int chosen_in_plugin(int value);
int chosen_in_plugin(int value)
{
    return value + 1;
}

#else

typedef int action(int);

static jmp_buf landing;

TRACED int inside(int value)
{
    return value + 1;
}

TRACED int outside(int value)
{
    return value + 2;
}

TRACED int chosen(action *act, int value)
{
    return act(value) + 1;
}

static int recurse(int depth)
{
    return depth ? chosen(recurse, depth - 1) : inside(0);
}

static int jump_out(int value)
{
    longjmp(landing, inside(value));
}

static void plain(void)
{
    REQUIRE(outside(chosen(inside, 1)) == 5);
    REQUIRE(outside(chosen(recurse, 3)) == 7);
    if (!setjmp(landing))
        chosen(jump_out, 0);
    REQUIRE(outside(0) == 2);
}

static int repeat(int count)
{
    int sum = 0;
    while (count--)
        sum = inside(sum);
    return sum;
}

static void *uneven_calls(void *longest)
{
    for (int i = 0; i < 300; i++)
        chosen(repeat, i == 200 ? *(int *)longest : 1);
    return NULL;
}

/* The slowest are in threads that have long ended. */
static void uneven(void)
{
    static int longest[] = {20000000, 100, 40000000, 100};
    for (size_t i = 0; i < sizeof longest / sizeof *longest; i++) {
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, uneven_calls, &longest[i]));
        REQUIRE(!pthread_join(thread, NULL));
    }
}

static void *run_outside(void *unused)
{
    REQUIRE(outside(0) == 2 && chosen(inside, 0) == 2);
    return unused;
}

static int nap(int microseconds)
{
    return usleep((useconds_t)microseconds);
}

static void *nap_in_first_call(void *unused)
{
    chosen(nap, 200000);
    chosen(inside, 0);
    return unused;
}

static void late_thread(void)
{
    chosen(nap, 1000);
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, nap_in_first_call, NULL) && !pthread_join(thread, NULL));
}

static int abort_if(int value)
{
    if (value)
        abort();
    return value;
}

static void *abort_in_call(void *unused)
{
    chosen(nap, 100000);
    chosen(abort_if, 1);
    return unused;
}

static void thread_aborts(void)
{
    chosen(inside, 0);
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, abort_in_call, NULL) && !pthread_join(thread, NULL));
}

static int start_thread(int value)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run_outside, NULL) && !pthread_join(thread, NULL));
    return value;
}

static int start_process(int value)
{
    (void)value;
    pid_t child = fork();
    inside(0);
    return child;
}

static void finish_process(pid_t child)
{
    run_outside(NULL);
    if (!child)
        _exit(0);
    REQUIRE(!reap(child));
}

static void children(void)
{
    chosen(start_thread, 0);
    finish_process(chosen(start_process, 0) - 1);
    finish_process(fork());
}

static void code_changed_between(void)
{
    uint8_t *code = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (uint8_t result = 0; result < 5; result++) {
        REQUIRE(!mprotect(code, 4096, PROT_READ | PROT_WRITE));
        memcpy(code, (uint8_t[]){0xb8, result, 0, 0, 0, 0xc3}, 6); /* mov $, %eax; ret */
        REQUIRE(!mprotect(code, 4096, PROT_READ | PROT_EXEC));
        REQUIRE(chosen((action *)code, 0) == result + 1);
    }
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    Dl_info place;
    REQUIRE(dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &place));
    inside(0);
}

/* The handler's stack lies above the call's frame. */
static void handler_set_outside(void)
{
    char stack[1 << 16];
    REQUIRE(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction found;
    REQUIRE(!sigaction(SIGUSR1, &action, NULL) && !sigaction(SIGUSR1, NULL, &found));
    REQUIRE(found.sa_sigaction == on_signal);
    for (int i = 0; i < 3; i++)
        REQUIRE(chosen(raise, SIGUSR1) == 1 && !raise(SIGUSR1));
}

static action *plugin_action;

static int load_plugin(int value)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    REQUIRE(plugin);
    plugin_action = (action *)dlsym(plugin, "chosen_in_plugin");
    return plugin_action(value);
}

static void library_loaded_inside(void)
{
    REQUIRE(chosen(load_plugin, 0) == 2 && plugin_action(1) == 2);
}

MAIN(SCENARIO(plain), SCENARIO(uneven), SCENARIO(children), SCENARIO(code_changed_between),
     SCENARIO(handler_set_outside), SCENARIO(library_loaded_inside), SCENARIO(late_thread),
     SCENARIO(thread_aborts))

#endif
