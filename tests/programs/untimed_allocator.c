/* Has a heap of its own, one of whose functions cannot be decoded. */
#include <stddef.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}

__asm__(".globl valloc; .type valloc, @function; valloc: nop; .byte 6; ret; .size valloc, 3");

int main(void)
{
    return 0;
}
