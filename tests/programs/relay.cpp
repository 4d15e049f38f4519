// A library that calls back, and with -DHOST a program that throws through it.
using Callback = int (*)(int);
extern "C" int relay(Callback callback, int value);
extern "C" int hand_over(Callback callback, int value);

#ifndef HOST
int relay(Callback callback, int value)
{
    return callback(value) + 1;
}

int hand_over(Callback callback, int value)
{
    return callback(value);
}
#else
#include "tally.h"

TRACED int picky(int value)
{
    if (value % 2)
        throw value;
    return value;
}

BUSY_FUNCTION(clean_up)

struct Guard {
    __attribute__((always_inline)) ~Guard()
    {
        clean_up();
    }
};

TRACED int attempt(int value)
{
    Guard guard;
    TALLY("attempt", "clean_up");
    TALLY("relay", "picky");
    int sum = CALL(relay)(picky, value & 2 ? value : 0);
    if (value % 4 == 3)
        return sum;
    TALLY("hand_over", "picky");
    return sum + CALL(hand_over)(picky, value);
}

int main()
{
    int sum = 0;
    for (int value = 0; value < 40; value++) {
        try {
            sum += CALL(attempt)(value);
        } catch (int thrown) {
            sum -= thrown;
        }
    }
    printf("%d\n", sum);
}
#endif
