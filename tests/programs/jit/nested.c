/* Runs `light` from `main`, and `heavy` from `middle`, for a set CPU time. */
#include <time.h>

static volatile unsigned sink;

__attribute__((noipa)) static void light(void)
{
    for (unsigned i = 0; i < 100000; i++)
        sink += i;
}

__attribute__((noipa)) static void heavy(void)
{
    for (unsigned i = 0; i < 100000; i++)
        sink ^= i;
}

__attribute__((noipa)) static void middle(void)
{
    while (clock() < CLOCKS_PER_SEC / 4)
        heavy();
    sink++;
}

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 10)
        light();
    middle();
    return 0;
}
