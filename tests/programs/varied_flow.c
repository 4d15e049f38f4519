/* Every kind of control flow, in few instructions. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static jmp_buf out;
static volatile int sink;

static void on_signal(int number)
{
    sink += number;
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* Deeper than the processor's return stack. */
__attribute__((noinline)) static void descend(int depth, int leap)
{
    if (depth)
        descend(depth - 1, leap);
    else if (leap)
        longjmp(out, 1);
    sink++;
}

int main(void)
{
    int numbers[100];
    for (int i = 0; i < 100; i++)
        numbers[i] = i * 7919 % 101;
    qsort(numbers, 100, sizeof *numbers, compare);
    descend(150, 0);
    if (!setjmp(out))
        descend(10, 1);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    struct timespec now;
    clock_getres(CLOCK_MONOTONIC_COARSE, &now); /* In the vDSO, with no loop that may retry. */
    printf("%d %g\n", numbers[50], sink / 3.0);
    return 0;
}
