/* Functions that end in a jump. Build with -O2. */
#include "tally.h"

BUSY_FUNCTION(afterwards)

TRACED int doze(unsigned microseconds)
{
    return usleep(microseconds);
}

TRACED int doze_via(unsigned microseconds)
{
    return CALL(doze)(microseconds);
}

static int (*volatile sleeper)(unsigned) = usleep;

TRACED int doze_by_pointer(unsigned microseconds)
{
    return sleeper(microseconds);
}

/* In these the callee sleeps 50 ms, and then the caller does. */
TRACED void sleep_direct(void)
{
    CALL(doze)(50000);
    sleep_ms(50);
    CALL(afterwards)();
}

TRACED void sleep_chained(void)
{
    CALL(doze_via)(50000);
    sleep_ms(50);
    CALL(afterwards)();
}

TRACED void sleep_called_by_pointer(void)
{
    int (*volatile pointer)(unsigned) = CALL(doze);
    pointer(50000);
    sleep_ms(50);
    CALL(afterwards)();
}

TRACED void sleep_jumping_by_pointer(void)
{
    CALL(doze_by_pointer)(50000);
    sleep_ms(50);
    CALL(afterwards)();
}

TRACED int by_text(const void *left, const void *right)
{
    TALLY("sort_words", "by_text");
    return strcmp(left, right);
}

TRACED void sort_words(char (*words)[8], size_t count)
{
    qsort(words, count, sizeof *words, by_text);
}

/* Both the callback and the function that hands it over leave for the library. */
TRACED void sorting(void)
{
    static char words[500][8];
    REPEAT (3) {
        for (size_t i = 0; i < LENGTH(words); i++)
            snprintf(words[i], sizeof *words, "%zu", (i * 7919 + repeat) % 1000);
        CALL(sort_words)(words, LENGTH(words));
        CALL(afterwards)();
    }
    puts(words[250]);
}

TRACED size_t measure(const char *text)
{
    return strlen(text);
}

TRACED size_t measure_again(const char *text)
{
    BARRIER();
    return CALL(measure)(text + 1);
}

/* Each call has the frame address of the one before, whose return no hook has seen. */
TRACED void siblings(void)
{
    size_t total = 0;
    REPEAT (1000) {
        total += CALL(measure)(arguments[1]);
        total += CALL(measure)(arguments[1]);
        total += CALL(measure_again)(arguments[1]);
        CALL(afterwards)();
    }
    printf("%zu\n", total);
}

union cell {
    long (*operation)(const union cell *next, long value, long fuel);
    const union cell *target;
};

#define OPERATION(name) TRACED long name(const union cell *next, long value, long fuel)
#define DISPATCH(cell, value, fuel) return (cell)->operation((cell) + 1, value, fuel)

OPERATION(op_triple)
{
    DISPATCH(next, value * 3 % 1000003, fuel);
}

OPERATION(op_work)
{
    CALL(afterwards)();
    DISPATCH(next, value + 1, fuel);
}

OPERATION(op_again)
{
    const union cell *cell = fuel > 1 ? next->target : next + 1;
    DISPATCH(cell, value, fuel - 1);
}

OPERATION(op_stop)
{
    BARRIER();
    return next ? value + fuel : 0;
}

TRACED void interpreter(void)
{
    static const union cell code[] = {
        {op_triple}, {op_work}, {op_again}, {.target = code}, {op_stop}};
    printf("%ld\n", op_triple(code + 1, 1, 200000));
}

TRACED long state_b(long left);
TRACED long state_c(long left);

TRACED long state_a(long left)
{
    if (left <= 0)
        return left;
    return left % 3 ? CALL(state_b)(left - 1) : CALL(state_c)(left - 2);
}

TRACED long state_b(long left)
{
    return left % 5 ? CALL(state_c)(left - 1) : CALL(state_a)(left - 3);
}

TRACED long state_c(long left)
{
    return left % 7 ? CALL(state_a)(left - 1) : CALL(state_b)(left - 4);
}

TRACED void state_machine(void)
{
    REPEAT (5) {
        printf("%ld\n", CALL(state_a)(100000 + repeat));
        CALL(afterwards)();
    }
}

MAIN(SCENARIO(sleep_direct), SCENARIO(sleep_chained), SCENARIO(sleep_called_by_pointer),
     SCENARIO(sleep_jumping_by_pointer), SCENARIO(sorting), SCENARIO(siblings),
     SCENARIO(interpreter), SCENARIO(state_machine))
