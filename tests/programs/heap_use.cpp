/* Transactions whose heap calls are known. */
#include <nanospan/probe.h>

#include "program.h"

static void *volatile kept;

static void *keep(void *block)
{
    kept = block;
    return kept;
}

extern "C" {
/* Its frame covers that of the earlier calloc, and leaves the return address in it. */
TRACED void *allocate_deeper()
{
    char untouched[256];
    keep(untouched);
    return keep(malloc(5));
}

/* calloc ends in a jump, which no hook sees return. */
TRACED void *zero_here()
{
    return keep(calloc(3, 50));
}

TRACED void serve()
{
    NSP_TXN_BEGIN(request);
    free(keep(malloc(100)));
    NSP_PROBE(parsed);
    void *zeroed = zero_here();
    free(allocate_deeper());
    free(zeroed);
    void *grown = keep(realloc(keep(nullptr), 10)); /* This calls malloc. */
    free(keep(realloc(grown, 200'000)));
    NSP_PROBE(copied);
    void *aligned = nullptr;
    REQUIRE(!posix_memalign(&aligned, 16, 64)); /* So does this. */
    free(keep(aligned));
    delete[] static_cast<char *>(keep(new char[1000]));
    NSP_PROBE(built);
    NSP_TXN_END(request);
}

/* It jumps to operator delete, which jumps to free. The first reallocarray is bound lazily. */
TRACED void ends_in_delete()
{
    free(keep(reallocarray(keep(nullptr), 2, 10)));
    delete static_cast<long *>(keep(new long));
}

BUSY_FUNCTION(idle)
}

int main()
{
    REPEAT (50) {
        serve();
        free(keep(malloc(7)));
        idle();
        ends_in_delete();
    }
}
