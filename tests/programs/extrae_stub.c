/* Stands in for Extrae's library, and counts the calls that reach it. */
#include <stdio.h>

static int reached;

#define STUB(name)                                                                                 \
    __attribute__((noipa)) void name(void)                                                         \
    {                                                                                              \
        reached += __COUNTER__ + 1;                                                                \
    }

STUB(Extrae_event)
STUB(Extrae_eventandcounters)
STUB(Extrae_nevent)
STUB(Extrae_user_function)
STUB(Extrae_user_function_at_level)
STUB(Extrae_define_event_type)
STUB(Extrae_emit_CombinedEvents)
STUB(extrae_event_)
STUB(extrae_nevent_)
STUB(extrae_user_function_)
void MPItrace_event(void) __attribute__((alias("Extrae_event")));

void Extrae_fini(void)
{
    fprintf(stderr, "Extrae was %s\n", reached ? "called" : "not called");
}

void extrae_fini_(void) __attribute__((alias("Extrae_fini")));
