/* Recursions in which a throw or a longjmp lands in a frame that is not the innermost of its
 * function. `landed` is then called beneath exactly CATCHING_LEVEL of them. */
#include <csetjmp>

#include "program.h"

enum {
    CATCHING_LEVEL = 3,
    LEVELS = 7
};

TRACED void landed()
{
    BARRIER();
}

TRACED void throwing(int level)
{
    if (level == LEVELS)
        throw level;
    if (level != CATCHING_LEVEL) {
        throwing(level + 1);
    } else {
        try {
            throwing(level + 1);
        } catch (int) {
            landed();
        }
    }
    BARRIER();
}

static jmp_buf escape;

TRACED void jumping(int level)
{
    if (level == LEVELS)
        longjmp(escape, 1);                        // NOLINT(cert-err52-cpp)
    if (level == CATCHING_LEVEL && setjmp(escape)) // NOLINT(cert-err52-cpp)
        landed();
    else if (level < LEVELS)
        jumping(level + 1);
    BARRIER();
}

int main() // NOLINT(bugprone-exception-escape): a level catches it.
{
    REPEAT (10) {
        throwing(1);
        jumping(1);
    }
}
