/* Calls functions in every way that --replace has to catch, and prints what they return. */
#include "program.h"

#include <pthread.h>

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

TRACED void inlined(void)
{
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

/* Answers each line of its input, while another thread calls without pause. */
TRACED void *churn(void *unused)
{
    for (;;) {
        long result = by_call(ten) + by_jump(ten) + by_pointer(ten);
        REQUIRE(result >= 0 && result <= 3 * 1020);
        free(malloc((size_t)result + 2000));
    }
    return unused;
}

TRACED void server(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, churn, NULL));
    puts("ready");
    for (char byte; read(0, &byte, 1) == 1;)
        printf("%ld %ld %ld\n", by_call(ten), by_jump(ten), by_pointer(ten));
}

MAIN(SCENARIO(ways), SCENARIO(recursion), SCENARIO(library), SCENARIO(family),
     SCENARIO(surroundings), SCENARIO(inlined), SCENARIO(ending), SCENARIO(server))
