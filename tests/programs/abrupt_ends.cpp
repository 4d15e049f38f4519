/* Calls that end with no `ret` of their own, in callers that then sleep. */
#include <csetjmp>

#include "program.h"

namespace
{
constexpr long CALLS = 4, AFTERWARDS_MS = 300;
std::jmp_buf landing;

struct slow_to_destroy {
    ~slow_to_destroy()
    {
        sleep_ms(AFTERWARDS_MS);
    }
};
} // namespace

extern "C" {
TRACED void throws(long turn)
{
    if (turn == CALLS - 1)
        throw 1;
    BARRIER();
}

TRACED void jumps_back(long turn)
{
    if (turn == CALLS - 1)
        std::longjmp(landing, 1); // NOLINT(cert-err52-cpp): it is what is tested.
    BARRIER();
}

TRACED void leaves_for_library()
{
    usleep(1);
}

TRACED void wraps()
{
    leaves_for_library();
}

TRACED void throws_past_a_destructor(long turn)
{
    if (turn == CALLS - 1)
        throw 1;
    BARRIER();
}

TRACED void cleaning_up()
{
    slow_to_destroy local;
    REPEAT (CALLS)
        throws_past_a_destructor(repeat);
}

TRACED void catching()
{
    try {
        cleaning_up();
    } catch (int) {
        BARRIER();
    }
    REPEAT (CALLS) {
        try {
            throws(repeat);
        } catch (int) { // NOLINT(bugprone-empty-catch): so that one call follows another.
        }
    }
}

TRACED void landing_here()
{
    if (!setjmp(landing)) // NOLINT(cert-err52-cpp)
        REPEAT (CALLS)
            jumps_back(repeat);
}

TRACED void back_to_back()
{
    leaves_for_library();
    leaves_for_library();
    leaves_for_library();
    wraps();
    BARRIER();
}
}

int main()
{
    catching();
    landing_here();
    back_to_back();
    sleep_ms(AFTERWARDS_MS);
}
