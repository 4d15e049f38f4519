/* Calls that are awkward for an export format or for its readers. */
#include "program.h"

#include <pthread.h>
#include <sys/prctl.h>

TRACED unsigned tiny(unsigned value)
{
    BARRIER();
    return value + 1;
}

/* The tests rename these in the symbol table. */
BUSY_FUNCTION(odd0)
BUSY_FUNCTION(odd1)
BUSY_FUNCTION(odd2)
BUSY_FUNCTION(odd3)
BUSY_FUNCTION(odd4)
BUSY_FUNCTION(odd5)
BUSY_FUNCTION(odd6)
BUSY_FUNCTION(odd7)

TRACED void *under_name(void *name)
{
    prctl(PR_SET_NAME, name);
    odd0();
    odd1();
    odd2();
    odd3();
    odd4();
    odd5();
    odd6();
    odd7();
    return NULL;
}

BUSY_FUNCTION(plain)

/* Readers guess the dialect from the first rows, so the odd ones come late. Each further
 * argument names a thread. */
TRACED void names(void)
{
    REPEAT (strtol(arguments[2], NULL, 10))
        plain();
    for (char **name = arguments + 3; *name; name++) {
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, under_name, *name));
        pthread_join(thread, NULL);
    }
}

TRACED void pong(int depth);

TRACED void ping(int depth)
{
    if (depth)
        pong(depth - 1);
    tiny(depth);
    BARRIER();
}

TRACED void pong(int depth)
{
    ping(depth);
    BARRIER();
}

/* Deeper than Perfetto goes, and then more leaves in a row than that. */
TRACED void deep(void)
{
    ping(400);
    REPEAT (1000)
        tiny(repeat);
    sleep_ms(5);
}

enum mood {
    CALM,
    WILD
};

TRACED long describe(long number, const char *text, double real, bool flag, enum mood mood)
{
    (void)text, (void)real, (void)flag, (void)mood;
    plain();
    return -number;
}

TRACED const char *echo(const char *text)
{
    return text;
}

TRACED void values(void)
{
    describe(7, "=1+\"2\",\\", -0.5, true, WILD);
    echo("@x");
}

MAIN(SCENARIO(names), SCENARIO(deep), SCENARIO(values))
