/* Calls that end with no `ret` of their own, in callers that then sleep. */
#include <csetjmp>

#include "program.h"

namespace
{
constexpr long CALLS = 4, AFTERWARDS_MS = 300;
std::jmp_buf landing;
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

TRACED void catching()
{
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
    leaves_for_library();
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
