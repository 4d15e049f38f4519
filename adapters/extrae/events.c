/* Extrae's calls for a program's own events. They become probes, and do not reach Extrae. */
#include <stdint.h>
#include <stdio.h>

#include "adapters/texts.h"

enum {
    LONGEST_LEGEND = 800
};

/* As extrae_types.h has it, from version 2.3 on. */
struct combined_events {
    int counters, callers, user_function; /* The last is 1 to enter, 0 to leave, or -1. */
    unsigned count;
    const unsigned *types;
    const uint64_t *values;
};

static void record(unsigned type, uint64_t value)
{
    NSP_FIRE(NSP_PLAIN_PROBE, "Extrae_event", "type, value", type, value);
}

static void record_all(unsigned count, const unsigned *types, const uint64_t *values)
{
    for (unsigned i = 0; i < count; i++)
        record(types[i], values[i]);
}

static void record_function(unsigned enter)
{
    NSP_FIRE(NSP_PLAIN_PROBE, "Extrae_user_function", "enter", enter);
}

/* Fortran passes addresses. Extrae's other spellings, such as MPItrace_event, are aliases. */
#define EVENTS(suffix)                                                                             \
    NSP_WRAPPER(void, Extrae_event##suffix, unsigned type, uint64_t value)                         \
    {                                                                                              \
        record(type, value);                                                                       \
    }                                                                                              \
    NSP_WRAPPER(void, extrae_event##suffix##_, const unsigned *type, const uint64_t *value)        \
    {                                                                                              \
        record(*type, *value);                                                                     \
    }                                                                                              \
    NSP_WRAPPER(void, Extrae_nevent##suffix, unsigned count, const unsigned *types,                \
                const uint64_t *values)                                                            \
    {                                                                                              \
        record_all(count, types, values);                                                          \
    }                                                                                              \
    NSP_WRAPPER(void, extrae_nevent##suffix##_, const unsigned *count, const unsigned *types,      \
                const uint64_t *values)                                                            \
    {                                                                                              \
        record_all(*count, types, values);                                                         \
    }
EVENTS()
EVENTS(andcounters)

/* Extrae's returns the caller's address. */
NSP_WRAPPER(void *, Extrae_user_function, unsigned enter)
{
    record_function(enter);
    return enter ? __builtin_return_address(0) : NULL;
}

NSP_WRAPPER(void, extrae_user_function_, const unsigned *enter)
{
    record_function(*enter);
}

NSP_WRAPPER(void, Extrae_emit_CombinedEvents, const struct combined_events *events)
{
    if (events->user_function >= 0)
        record_function((unsigned)events->user_function);
    record_all(events->count, events->types, events->values);
}

NSP_WRAPPER(void, Extrae_define_event_type, const unsigned *type, const char *description,
            const unsigned *count, const uint64_t *values, const char *const *meanings)
{
    char legend[LONGEST_LEGEND] = "";
    size_t length = 0;
    for (unsigned i = 0; i < *count && length < sizeof legend; i++)
        length += (size_t)snprintf(legend + length, sizeof legend - length, "%s %llu '%s'",
                                   i ? "," : ", with the values", (unsigned long long)values[i],
                                   meanings[i]);
    nsp_send_note("Extrae's event type %u is '%.100s'%s%s", *type, description, legend,
                  length < sizeof legend ? "" : "...");
}
