// Overloads and operators to name, and an exception that passes through a replacement.
#include <cstdio>
#include <stdexcept>

#define KEPT __attribute__((noipa, used))

namespace shop
{

struct Item {
    int code;
    KEPT bool operator==(const Item &other) const
    {
        return code == other.code;
    }
    KEPT bool always(const Item &) const
    {
        return true;
    }
};

KEPT int price(int code)
{
    return code;
}
KEPT int price(double weight)
{
    return int(weight);
}
KEPT int refuse(int)
{
    throw std::runtime_error("refused");
}

// The compiler would drop a `catch` around a function that it knows not to throw.
KEPT int quote(int code)
{
    return price(code) + 1;
}
int (*volatile ask)(int) = quote;

} // namespace shop

int main()
{
    printf("equal=%d\n", shop::Item{1} == shop::Item{2});
    printf("weight=%d\n", shop::price(2.0));
    try {
        printf("code=%d\n", shop::ask(1));
    } catch (const std::runtime_error &) {
        printf("code=-1\n");
    }
}
