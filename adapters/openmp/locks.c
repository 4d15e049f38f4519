/* OpenMP's locks, in C and in Fortran. OMPT will not do for them: LLVM 14 tells of a failed test as
 * of a wait that never ends. Locks need not nest, so holding one is no span. */
#include "adapters/openmp/spans.h"

typedef void lock_function(void *lock);
typedef int test_function(void *lock);

#define LOCK(set, test, unset)                                                                     \
    NSP_ORIGINAL(lock_function, set);                                                              \
    NSP_WRAPPER(void, set, void *lock)                                                             \
    {                                                                                              \
        take(nsp_original_##set, lock);                                                            \
    }                                                                                              \
    NSP_ORIGINAL(test_function, test);                                                             \
    NSP_WRAPPER(int, test, void *lock)                                                             \
    {                                                                                              \
        return try_to_take(nsp_original_##test, lock);                                             \
    }                                                                                              \
    NSP_ORIGINAL(lock_function, unset);                                                            \
    NSP_WRAPPER(void, unset, void *lock)                                                           \
    {                                                                                              \
        give_back(nsp_original_##unset, lock);                                                     \
    }

/* In a runtime that is linked in, Fortran's functions call C's wrappers. */
static __thread int depth;

static void take(lock_function *set, void *lock)
{
    if (!depth++)
        NSP_SPAN_BEGIN_DATA(NSP_SPAN_WAITS, "omp:lock_wait", lock);
    set(lock);
    if (!--depth)
        END("lock_wait");
}

static int try_to_take(test_function *test, void *lock)
{
    depth++;
    int taken = test(lock);
    if (!--depth)
        NSP_FIRE(NSP_PLAIN_PROBE, "omp:lock_test", "lock, taken", lock, taken != 0);
    return taken;
}

static void give_back(lock_function *unset, void *lock)
{
    if (!depth++)
        NSP_FIRE(NSP_PLAIN_PROBE, "omp:unlock", "lock", lock);
    unset(lock);
    depth--;
}

LOCK(omp_set_lock, omp_test_lock, omp_unset_lock)
LOCK(omp_set_lock_, omp_test_lock_, omp_unset_lock_)
LOCK(omp_set_nest_lock, omp_test_nest_lock, omp_unset_nest_lock)
LOCK(omp_set_nest_lock_, omp_test_nest_lock_, omp_unset_nest_lock_)
