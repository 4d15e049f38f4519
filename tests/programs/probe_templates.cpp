// Compiled twice, once with OTHER, so that the linker has copies of probes to discard.
#include <nanospan/probe.h>

template <class T> __attribute__((noinline)) void store(T value)
{
    NSP_PROBE_DATA(stored, value);
}

__attribute__((noinline)) inline void guarded(bool fails)
{
    NSP_SCOPE(guard);
    if (fails)
        throw 1;
}

void other();

#ifdef OTHER
void other()
{
    store(3);
    store(4L);
    guarded(false);
}
#else
enum class Side {
    sell = -2
};

int main()
{
    store(1);
    store(2.5);
    other();
    [] { NSP_PROBE_DATA(kinds, Side::sell, true, nullptr, 0.1f); }();
    try {
        guarded(true);
    } catch (int) {
        return 0;
    }
    return 1;
}
#endif
