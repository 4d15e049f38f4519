/* Extrae's calls for a program's own events. They become probes, and do not reach Extrae. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/texts.h"
#include "trace/extrae_note.h"

enum {
    LONGEST_NAME = 200,
    LONGEST_LEGEND = 4000, /* Every view shows it. */
};

/* As extrae_types.h has it, from version 2.3 on. */
struct communication {
    int is_receive;
    unsigned tag, bytes;
    int partner; /* A task, or -1 for this one. */
    int64_t id;
};

struct combined_events {
    int counters, callers, user_function; /* The last is 1 to enter, 0 to leave, or -1. */
    unsigned count;
    const unsigned *types;
    const uint64_t *values;
    unsigned communication_count;
    const struct communication *communications;
};

static void record(unsigned type, uint64_t value)
{
    NSP_FIRE(NSP_PLAIN_PROBE, NSP_EXTRAE_EVENT, "type, value", type, value);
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

static void record_communication(const struct communication *message)
{
    if (message->is_receive) /* NOLINT(bugprone-branch-clone): their names differ. */
        NSP_FIRE(NSP_PLAIN_PROBE, "Extrae_user_recv", "partner, tag, bytes, id", message->partner,
                 message->tag, message->bytes, message->id);
    else
        NSP_FIRE(NSP_PLAIN_PROBE, "Extrae_user_send", "partner, tag, bytes, id", message->partner,
                 message->tag, message->bytes, message->id);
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

/* Extrae's return the caller's address. The level, which names a caller further out, is left out: a
 * probe's callers are in the trace. */
#define USER_FUNCTION(suffix)                                                                      \
    NSP_WRAPPER(void *, Extrae_user_function##suffix, unsigned enter)                              \
    {                                                                                              \
        record_function(enter);                                                                    \
        return enter ? __builtin_return_address(0) : NULL;                                         \
    }                                                                                              \
    NSP_WRAPPER(void, extrae_user_function##suffix##_, const unsigned *enter)                      \
    {                                                                                              \
        record_function(*enter);                                                                   \
    }
USER_FUNCTION()
USER_FUNCTION(_at_level)

NSP_WRAPPER(void, Extrae_emit_CombinedEvents, const struct combined_events *events)
{
    record_all(events->count, events->types, events->values);
    if (events->user_function >= 0)
        record_function((unsigned)events->user_function);
    for (unsigned i = 0; i < events->communication_count; i++)
        record_communication(&events->communications[i]);
}

/* A text that is too long is cut between two characters. */
static void put_name(FILE *note, const char *name)
{
    size_t length = name ? strnlen(name, LONGEST_NAME) : 0;
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    fputc('\'', note);
    for (size_t i = 0; i < length; i++) {
        if (name[i] == '\'')
            fputc('\'', note);
        fputc(name[i], note);
    }
    fputc('\'', note);
}

/* Fortran's is an alias. */
NSP_WRAPPER(void, Extrae_define_event_type, const unsigned *type, const char *description,
            const unsigned *count, const uint64_t *values, const char *const *meanings)
{
    char *text = NULL;
    FILE *note = open_memstream(&text, &(size_t){0});
    if (!note)
        return;
    fprintf(note, NSP_EXTRAE_TYPE "%u" NSP_EXTRAE_NAME, *type);
    put_name(note, description);
    unsigned i = 0;
    for (; i < *count && ftell(note) < LONGEST_LEGEND; i++) {
        fprintf(note, "%s%llu ", i ? NSP_EXTRAE_NEXT_VALUE : NSP_EXTRAE_FIRST_VALUE,
                (unsigned long long)values[i]);
        put_name(note, meanings[i]);
    }
    if (!fclose(note))
        nsp_send_note("%s%s", text, i < *count ? "..." : "");
    free(text);
}
