/* Calls functions in every way that --replace has to catch, and prints what they return. */
#include "signals.h"

#include <link.h>
#include <pthread.h>

/* NOLINTBEGIN(cert-err34-c): atoi is the function to replace. */

static volatile long ten = 10;
static const char *volatile digits = "123";

/* Not static, so that a library can name it. */
#ifdef __clang__
__attribute__((noinline, weak))
#else
__attribute__((noipa))
#endif
long scale(long x)
{
    return x * 2;
}

static long (*volatile scale_pointer)(long) = scale;

TRACED long triple(long x)
{
    return x * 3;
}

TRACED long wrapper(long x)
{
    return scale(x) + 1;
}

TRACED long jumping_wrapper(long x)
{
    return scale(x + 1);
}

TRACED long by_call(long x)
{
    long result = scale(x);
    BARRIER();
    return result;
}

TRACED long by_jump(long x)
{
    return scale(x);
}

TRACED long by_branch(long x)
{
    return x > 0 ? scale(x) : x;
}

TRACED long by_pointer(long x)
{
    long result = scale_pointer(x);
    BARRIER();
    return result;
}

TRACED long by_pointer_jump(long x)
{
    return scale_pointer(x);
}

__attribute__((cold)) TRACED void rarely(void)
{
    BARRIER();
}

TRACED long by_cold_part(long x)
{
    if (x == 10) {
        rarely();
        x = scale(x);
        rarely();
    }
    return x;
}

TRACED void ways(void)
{
    printf("call=%ld\n", by_call(ten));
    printf("jump=%ld\n", by_jump(ten));
    printf("branch=%ld\n", by_branch(ten));
    printf("pointer=%ld\n", by_pointer(ten));
    printf("pointer_jump=%ld\n", by_pointer_jump(ten));
    printf("cold=%ld\n", by_cold_part(ten));
}

static long levels;

TRACED long depth(long n)
{
    long below = n ? depth(n - 1) + 1 : 0;
    BARRIER();
    return below;
}

TRACED long counting_depth(long n)
{
    levels++;
    return depth(n);
}

/* Its loop starts at its first instruction. */
long drain(long n);
__asm__(".text; .p2align 4; .type drain, @function\n"
        "drain: dec %rdi; jg drain; mov $7, %eax; ret\n"
        ".size drain, . - drain; .p2align 4");

TRACED long counting_drain(long n)
{
    levels++;
    return drain(n);
}

TRACED void recursion(void)
{
    long result = depth(ten) + drain(ten);
    printf("result=%ld\nlevels=%ld\n", result, levels);
}

static int (*volatile parse_pointer)(const char *);

TRACED int negated(const char *text)
{
    return -atoi(text);
}

TRACED size_t longer(const char *text)
{
    return strlen(text) + 100;
}

/* With -fno-plt, clang loads the address once. */
TRACED int parse_often(const char *text)
{
    int sum = 0;
    for (long i = 0; i < ten; i++) {
        sum += atoi(text);
        BARRIER();
    }
    return sum;
}

/* What it stores must stay the function's own address. */
TRACED int parse_and_store(const char *text)
{
    int (*parse)(const char *) = atoi;
    __asm__ volatile("" : "+r"(parse));
    parse_pointer = parse;
    return parse(text) + 1;
}

TRACED void storing(void)
{
    int result = parse_and_store(digits);
    printf("result=%d\nsame=%d\n", result, parse_pointer == atoi);
}

TRACED int parse_by_jump(const char *text)
{
    return atoi(text);
}

TRACED void library(void)
{
    parse_pointer = atoi;
    printf("often=%d\n", parse_often(digits));
    printf("jump=%d\n", parse_by_jump(digits));
    printf("pointer=%d\n", parse_pointer(digits));
    printf("length=%zu\n", strlen(digits));
}

TRACED void *in_thread(void *unused)
{
    printf("thread=%ld\n", by_call(ten));
    return unused;
}

TRACED void family(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, in_thread, NULL) && !pthread_join(thread, NULL));
    pid_t child = fork();
    if (!child) {
        printf("fork=%ld\n", by_call(ten));
        _exit(0);
    }
    REQUIRE(reap(child) == 0 && system("true") == 0);
    execl(arguments[0], arguments[0], "ways", NULL);
}

TRACED void surroundings(void)
{
    for (char **entry = environ; *entry; entry++)
        puts(*entry);
    puts(program_invocation_short_name);
}

INLINED long square(long x)
{
    return x * x + ten;
}

static inline long cube(long x)
{
    return x * x * x + ten;
}

static long (*volatile cube_pointer)(long) = cube;

/* GCC keeps only a copy that takes one argument. */
static __attribute__((noinline)) long times(long x, long factor)
{
    return x * factor + ten;
}

TRACED void inlined(void)
{
    REQUIRE(times(ten, 5) == 60);
    printf("square=%ld\ncube=%ld\npointer=%ld\n", square(ten), cube(ten), cube_pointer(ten));
}

__attribute__((noreturn)) TRACED void give_up(void)
{
    exit(3);
}

TRACED void ending(void)
{
    give_up();
}

TRACED void answer(void)
{
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);)
        printf("%ld %ld %ld %d\n", by_call(ten), by_jump(ten), by_pointer(ten), atoi(digits));
}

TRACED void *churn(void *unused)
{
    for (;;) {
        long results[] = {by_call(ten), by_jump(ten), by_pointer(ten)};
        for (size_t i = 0; i < LENGTH(results); i++)
            REQUIRE(results[i] == 20 || results[i] == 21 || results[i] == 1020);
        free(malloc((size_t)results[0] + 2000));
    }
    return unused;
}

TRACED void busy_server(void)
{
    pthread_t thread;
    REPEAT (3)
        REQUIRE(!pthread_create(&thread, NULL, churn, NULL));
    answer();
}

/* Never asleep, and with values in registers and errno, until its function is replaced. */
TRACED void computing(void)
{
    puts("ready");
    errno = EDOM;
    while (by_call(ten) == 20) {
        long turns = 100000;
        double sum = 0;
        __asm__ volatile("1: addsd %2, %0; dec %1; jnz 1b" : "+x"(sum), "+r"(turns) : "x"(1.0));
        REQUIRE(sum == 100000 && *(volatile int *)&errno == EDOM);
    }
}

TRACED void sleeping(void)
{
    puts("ready");
    while (by_call(ten) == 20)
        REQUIRE(usleep(300000) == 0);
}

TRACED int answer_for_loader(struct dl_phdr_info *info, size_t size, void *data)
{
    answer();
    return info || size || data;
}

TRACED void under_the_loaders_lock(void)
{
    dl_iterate_phdr(answer_for_loader, NULL);
}

TRACED void answer_for_signal(int number)
{
    answer();
    _exit(number - SIGUSR1);
}

TRACED void in_a_handler(void)
{
    on_signal(SIGUSR1, answer_for_signal, 0);
    raise(SIGUSR1);
}

MAIN(SCENARIO(ways), SCENARIO(recursion), SCENARIO(library), SCENARIO(storing), SCENARIO(family),
     SCENARIO(surroundings), SCENARIO(inlined), SCENARIO(ending), SCENARIO(answer),
     SCENARIO(busy_server), SCENARIO(computing), SCENARIO(sleeping),
     SCENARIO(under_the_loaders_lock), SCENARIO(in_a_handler))

/* NOLINTEND(cert-err34-c) */
