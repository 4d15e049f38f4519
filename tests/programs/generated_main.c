/* Drives the functions that tests/e2e/generated_code.py writes. */
#include <stdint.h>
#include <stdio.h>

extern void (*const generated[])(void);
extern const uint32_t generated_rounds;
uint32_t enter(void (*function)(void), uint32_t value);

int main(void)
{
    uint32_t value = 1;
    for (uint32_t round = 0; round < generated_rounds; round++)
        for (void (*const *function)(void) = generated; *function; function++)
            value = enter(*function, value * 1664525 + 1013904223);
    printf("%u\n", value);
    return 0;
}
