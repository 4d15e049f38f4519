// Virtual calls through thunks, templates, operators, a lambda, a thread and static objects.
#include <cstdio>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#define KEPT __attribute__((noinline, used))

namespace shop
{
volatile long ledger;

struct Priced {
    virtual ~Priced() = default;
    virtual long price() const = 0;
};

struct Weighed {
    virtual ~Weighed() = default;
    virtual long weight() const = 0;
};

struct Crate : Priced, Weighed {
    long size;
    explicit Crate(long units) : size(units)
    {
    }
    long price() const override;
    long weight() const override;
    long operator[](long index) const;
};

KEPT long Crate::operator[](long index) const
{
    return ledger + size * index;
}

KEPT long Crate::price() const
{
    return (*this)[2] + (*this)[3];
}

KEPT long Crate::weight() const
{
    return (*this)[5];
}

template <typename Number> KEPT Number twice(Number value)
{
    return value + value + static_cast<Number>(ledger);
}

KEPT void audit(const std::function<void(long)> &visit, long times)
{
    for (long i = 0; i < times; i++)
        visit(i);
}

KEPT long open_till() noexcept
{
    return std::puts("open");
}

const long till = open_till();
} // namespace shop

int main()
{
    std::vector<std::unique_ptr<shop::Crate>> crates(30);
    long total = 0;
    for (auto &crate : crates) {
        crate = std::make_unique<shop::Crate>(total % 11 + 1);
        const shop::Priced *volatile priced = crate.get();
        const shop::Weighed *volatile weighed = crate.get();
        total += priced->price() + weighed->weight();
    }
    std::thread auditor([&] { shop::audit([&](long i) { total += shop::twice(i); }, 17); });
    auditor.join();
    std::printf("%ld %.1f\n", total, shop::twice(static_cast<double>(total)));
}
