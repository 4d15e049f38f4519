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
void call_in_a_tight_spot(void (*function)());
asm(".pushsection .text\n"
    ".p2align 4\n"
    ".type call_in_a_tight_spot, @function\n"
    "call_in_a_tight_spot: .cfi_startproc\n"
    "push %rbx; .cfi_adjust_cfa_offset 8\n"
    "test %rdi, %rdi; jz 1f\n"
    "call *%rdi\n"
    "xor %eax, %eax\n"
    "1: nopl 0(%rax, %rax); pop %rbx; .cfi_adjust_cfa_offset -8\n"
    "ret; .cfi_endproc\n"
    ".size call_in_a_tight_spot, . - call_in_a_tight_spot\n"
    ".p2align 5\n"
    ".popsection");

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

TRACED void leaves_when_pointed_to()
{
    usleep(1);
}

void (*volatile pointer)() = leaves_when_pointed_to;

TRACED void dispatches()
{
    pointer();
}

/* The second call returns to too few bytes for a jump. */
TRACED void through_pointers()
{
    REPEAT (CALLS / 2) {
        dispatches();
        BARRIER();
        call_in_a_tight_spot(pointer);
    }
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
    through_pointers();
    sleep_ms(AFTERWARDS_MS);
}
