// Values in C++: `this`, references, hidden parameters, parameter packs and a throw.
#include "program.h"

#include <string>

enum class Mode : short {
    fast = -1,
    slow = 300
};

struct Base {
    long weight = 1;
};

struct Account : virtual Base {
    int balance;

    __attribute__((noinline)) explicit Account(int opening) : balance(opening)
    {
        BARRIER();
    }

    __attribute__((noinline)) int withdraw(const int &amount, Mode mode)
    {
        if (amount > balance || mode == Mode::fast)
            throw amount;
        return balance -= amount;
    }
};

struct Savings : Account {
    Savings() : Account(70)
    {
    }
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): a class by value is the point.
__attribute__((noinline)) std::string repeat(std::string text, int times)
{
    return times > 1 ? text + text : text;
}

template <class... Rest> __attribute__((noinline)) double sum(int first, Rest... rest)
{
    return (first + ... + rest);
}

int main(int argc, char **)
{
    Account account(argc * 50);
    Savings savings;
    int amount = argc * 20;
    printf("%d\n", account.withdraw(amount, argc ? Mode::slow : Mode::fast));
    try {
        savings.withdraw(amount, argc ? Mode::fast : Mode::slow);
    } catch (int) {
        puts(repeat("ab", argc + 1).c_str());
    }
    printf("%f\n", sum(argc, argc * 2.5, argc * 3L));
}
