/* A shared library. NAME(x) gives each build of it functions of its own. */
#include "program.h"

#ifndef PREFIX
#define PREFIX codec
#endif
#define PASTE(prefix, name) prefix##_##name
#define PREFIXED(prefix, name) PASTE(prefix, name)
#define NAME(name) PREFIXED(PREFIX, name)

static __thread unsigned state;

BUSY_FUNCTION(NAME(step))

TRACED __attribute__((constructor)) void NAME(load)(void)
{
    NAME(step)();
    state = 1;
}

TRACED __attribute__((destructor)) void NAME(unload)(void)
{
    NAME(step)();
    state = 0;
}

unsigned encode(unsigned rounds, void (*progress)(void))
{
    REPEAT (rounds) {
        NAME(step)();
        state = state * 31 + 7;
    }
    progress();
    return state;
}
