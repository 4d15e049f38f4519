/* Declares Extrae's calls as its header does. */
typedef unsigned long long value;

struct message {
    int type;
    unsigned tag, size, partner;
    long long id;
};

struct combined {
    int counters, callers, user_function;
    unsigned count;
    unsigned *types;
    value *values;
    unsigned communications;
    struct message *messages;
};

void Extrae_event(unsigned type, value what);
void MPItrace_event(unsigned type, value what);
void Extrae_eventandcounters(unsigned type, value what);
void Extrae_nevent(unsigned count, unsigned *types, value *values);
void Extrae_user_function(unsigned enter);
void Extrae_user_function_at_level(unsigned enter, unsigned level);
void Extrae_define_event_type(unsigned *type, char *description, unsigned *count, value *values,
                              char **meanings);
void Extrae_emit_CombinedEvents(struct combined *events);
void Extrae_fini(void);

__attribute__((noinline)) void phase(void)
{
    Extrae_user_function(1);
    Extrae_event(1000, 1);
    MPItrace_event(1000, 1ULL << 63);
    Extrae_eventandcounters(4000000000U, 0);
    Extrae_nevent(2, (unsigned[]){1, 2}, (value[]){10, 20});
    Extrae_emit_CombinedEvents(
        &(struct combined){0, 0, 0, 1, (unsigned[]){3}, (value[]){30}, 2,
                           (struct message[]){{0, 7, 64, 3, 1}, {1, 8, 32, ~0U, -2}}});
    Extrae_user_function_at_level(2, 1);
}

int main(void)
{
    Extrae_define_event_type(&(unsigned){1000}, "Phase", &(unsigned){2}, (value[]){0, 1},
                             (char *[]){"End", "Solve"});
    Extrae_define_event_type(&(unsigned){4000000000U}, "No values", &(unsigned){0}, 0, 0);
    Extrae_define_event_type(&(unsigned){1000}, "Again", &(unsigned){3},
                             (value[]){1ULL << 63, 1, 2},
                             (char *[]){"it's', 3 'ours'", "Other", "two\nlines"});
    phase();
    Extrae_fini();
    return 0;
}
