/* Checks that hooks leave every register alone, on their slow paths too: the first event of a
 * thread, and the end of a block. */
#include "program.h"

#include <pthread.h>

enum {
    REGISTERS = 15,
    /* Carry, parity, adjust, zero, sign, direction and overflow. */
    FLAGS = 0xcd5,
    /* The legacy area of FXSAVE: x87, MXCSR and the xmm registers. */
    FXSAVE_USED = 416,
    XMM_OFFSET = 160,
};

uint64_t state_in[REGISTERS + 1], state_out[REGISTERS + 1];
void (*subject)(void);

void call_with_state(void);
void bare_return(void), with_call(void), with_jump(void), with_indirect_jump(void),
    with_red_zone(void), with_red_zone_across_jump(void);

static void *exercise(void *unused)
{
    static void (*const subjects[])(void) = {bare_return,   with_call,
                                             with_jump,     with_indirect_jump,
                                             with_red_zone, with_red_zone_across_jump};
    static _Alignas(16) uint8_t vectors_in[512], vectors_out[512];
    uint64_t random = 1;
    __asm__ volatile("fxsave %0" : "=m"(vectors_in));
    REPEAT (6000) {
        for (int i = 0; i <= REGISTERS; i++)
            state_in[i] = random = (random ^ random >> 29) * 6364136223846793005 + 1;
        state_in[REGISTERS] &= FLAGS;
        memcpy(vectors_in + XMM_OFFSET + repeat % 2 * sizeof state_in, state_in, sizeof state_in);
        subject = subjects[repeat % LENGTH(subjects)];
        __asm__ volatile("fxrstor %0" : : "m"(vectors_in) : "memory");
        call_with_state();
        __asm__ volatile("fxsave %0" : "=m"(vectors_out) : : "memory");
        state_out[REGISTERS] &= FLAGS;
        REQUIRE(!memcmp(state_in, state_out, sizeof state_in));
        REQUIRE(!memcmp(vectors_in, vectors_out, FXSAVE_USED));
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, exercise, NULL));
    return pthread_join(thread, NULL);
}
