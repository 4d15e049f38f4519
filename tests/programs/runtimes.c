/* Functions that are resumed with no unwinder, as in OCaml and Ruby. */
#include "program.h"

int try_with(void (*body)(void));
void raise_exception(void);
void handle(void);

static volatile int work;
static void *jump_buffer[5];

__attribute__((noinline)) void handle(void)
{
    REPEAT (10)
        work++;
}

TRACED void succeed(void)
{
    work++;
}

TRACED void fail(void)
{
    raise_exception();
    work++;
}

TRACED void jump_back(void)
{
    REPEAT (10)
        work++;
    __builtin_longjmp(jump_buffer, 1);
}

TRACED int protect(void (*body)(void))
{
    if (__builtin_setjmp(jump_buffer)) {
        handle();
        return 1;
    }
    body();
    return 0;
}

int main(void)
{
    int failures = 0;
    for (int i = 0; i < 100; i++)
        failures += try_with(i % 4 ? succeed : fail) + protect(i % 5 ? succeed : jump_back);
    printf("%d failures\n", failures);
    return 0;
}
