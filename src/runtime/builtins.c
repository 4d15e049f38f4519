/* Compilers may call these even in freestanding code, to fill or copy a struct. */
#include <stddef.h>

void *memset(void *to, int byte, size_t size);
void *memcpy(void *to, const void *from, size_t size);

/* `volatile` keeps each loop from becoming a call of its own function. */
void *memset(void *to, int byte, size_t size)
{
    for (volatile unsigned char *at = to; size--; at++)
        *at = (unsigned char)byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    const unsigned char *source = from;
    for (volatile unsigned char *at = to; size--; at++)
        *at = *source++;
    return to;
}
