/* The calls that are only spans, and all of Fortran's. A Fortran binding converts its arguments and
 * calls the C function, so one that has data to record leaves that to the C wrapper. */
#include "adapters/mpi/wrapper.h"

/* Every argument is an integer or a pointer, and no call has more than these. */
#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,        \
        long l, long m, long n
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n

/* Both registers in which a result may come. */
struct result {
    long integer;
    double real;
};
typedef struct result any_call(PARAMETERS);

/* From a wrapper to the body that it shares with others, since the registers are taken. */
static THREAD_LOCAL any_call *next_call;
static THREAD_LOCAL enum call next_awaited;

#define LEADS(symbol, body, ...)                                                                   \
    NSP_ORIGINAL(any_call, symbol);                                                                \
    NSP_WRAPPER(struct result, symbol, PARAMETERS)                                                 \
    {                                                                                              \
        next_call = nsp_original_##symbol;                                                         \
        __VA_ARGS__;                                                                               \
        return body(ARGUMENTS);                                                                    \
    }

/* mpif.h and `use mpi`; mpi_f08; and mpi_f08 with array descriptors. */
#define FORTRAN(name, ...)                                                                         \
    LEADS(mpi_##name##_, __VA_ARGS__)                                                              \
    LEADS(mpi_##name##_f08_, __VA_ARGS__)                                                          \
    LEADS(mpi_##name##_f08ts_, __VA_ARGS__)

#define BODY(body, before, after)                                                                  \
    static __attribute__((noinline)) struct result body(PARAMETERS)                                \
    {                                                                                              \
        any_call *call = next_call;                                                                \
        struct guard outer;                                                                        \
        if (!enter(OWN_FRAME, NO_CALL, &outer))                                                    \
            return call(ARGUMENTS);                                                                \
        before;                                                                                    \
        struct result result = call(ARGUMENTS);                                                    \
        after;                                                                                     \
        guard = outer;                                                                             \
        return result;                                                                             \
    }

BODY(await_call, guard.awaited = next_awaited, (void)0)

#define DESCRIBED(Name, name) FORTRAN(name, await_call, next_awaited = CALL_##Name)

#define C_SPAN(class, Name)                                                                        \
    BODY(span_##Name, NSP_SPAN_BEGIN(NSP_SPAN_##class, "MPI_" #Name), NSP_SPAN_END("MPI_" #Name))  \
    LEADS(MPI_##Name, span_##Name, (void)0)

#define SPAN(class, Name, name) C_SPAN(class, Name) FORTRAN(name, span_##Name, (void)0)

#include "adapters/mpi/calls.h"
