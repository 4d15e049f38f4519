/* Spends nearly all its time deep in a recursion; then comes back, or with an argument crashes. */
#include "program.h"

enum {
    LEVELS = 4
};

BUSY_FUNCTION(spin)

TRACED void descend(int level, volatile int *nowhere)
{
    if (level < LEVELS) {
        descend(level + 1, nowhere);
    } else {
        REPEAT (3000000)
            spin();
        *nowhere = 1;
    }
    BARRIER();
}

int main(int argc, char **argv)
{
    (void)argv;
    descend(1, argc > 1 ? NULL : &argc);
    return 0;
}
