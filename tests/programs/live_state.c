/* Drives live_state.S. */
#include <stdio.h>

long keeps_all(long count), tangled(long count), starts_with_syscall(long count);

int main(void)
{
    for (long count = 1; count < 40; count++)
        printf("%lx %lx %ld\n", keeps_all(count), tangled(count), starts_with_syscall(count));
    return 0;
}
