/* Throws through a destructor, in few enough instructions to single-step. */
#include "program.h"

struct Noisy {
    ~Noisy()
    {
        puts("unwound");
    }
};

TRACED void fail(int value)
{
    const Noisy noisy;
    throw value;
}

int main()
{
    try {
        fail(7);
    } catch (int value) {
        return value != 7;
    }
    return 1;
}
