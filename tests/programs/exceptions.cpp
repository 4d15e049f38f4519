// Throws through traced frames.
#include "tally.h"

#include <exception>
#include <stdexcept>
#include <thread>

BUSY_FUNCTION(release)
BUSY_FUNCTION(handle)

struct Lease {
    __attribute__((always_inline)) ~Lease()
    {
        release();
    }
};

TRACED void raise_error(long kind)
{
    if (kind % 3 == 0)
        throw std::runtime_error("error");
    if (kind % 3 == 1)
        throw kind;
}

TRACED void borrow(long depth, long kind)
{
    Lease lease;
    TALLY("borrow", "release");
    if (depth)
        CALL(borrow)(depth - 1, kind);
    else
        CALL(raise_error)(kind);
}

TRACED void translate(long kind)
{
    try {
        CALL(borrow)(kind % 6, kind);
    } catch (long number) {
        CALL(handle)();
        if (number % 2)
            throw;
        std::throw_with_nested(std::logic_error("translated"));
    }
}

TRACED void nested(void)
{
    long caught = 0;
    REPEAT (300) {
        try {
            CALL(translate)(repeat);
        } catch (...) {
            caught++;
            CALL(handle)();
        }
    }
    printf("%ld\n", caught);
}

TRACED int by_throwing(const void *, const void *)
{
    ENTERED();
    throw 1;
}

TRACED void through_library(void)
{
    int values[] = {3, 1, 2};
    void (*volatile sort)(void *, size_t, size_t, int (*)(const void *, const void *)) = qsort;
    REPEAT (50) {
        try {
            sort(values, LENGTH(values), sizeof *values, by_throwing);
        } catch (int) {
            CALL(handle)();
        }
    }
}

TRACED void capture(std::exception_ptr *slot)
{
    try {
        CALL(borrow)(4, 0);
    } catch (...) {
        *slot = std::current_exception();
    }
}

TRACED void between_threads(void)
{
    REPEAT (10) {
        std::exception_ptr error;
        std::thread(capture, &error).join();
        try {
            std::rethrow_exception(error);
        } catch (const std::runtime_error &) {
            CALL(handle)();
        }
    }
}

TRACED void sleep_in_handler(void)
{
    try {
        CALL(borrow)(2, 0);
    } catch (const std::exception &) {
        sleep_ms(50);
    }
}

TRACED void uncaught(void)
{
    translate(3);
    BARRIER();
}

MAIN(SCENARIO(nested), SCENARIO(through_library), SCENARIO(between_threads),
     SCENARIO(sleep_in_handler), SCENARIO(uncaught))
