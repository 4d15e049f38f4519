/* Tells the recorder that the adapter can be called. */
#include "adapters/adapter.h"

#include <link.h>

#include "record/adapters/handshake.h"

NSP_FOR_RECORDER volatile char nsp_adapter_state;

/* The recorder hooks the function by which the loader gives notice to debuggers. */
__attribute__((constructor(101))) static void announce(void)
{
    nsp_adapter_state = NSP_ADAPTER_READY;
    ((void (*)(void))_r_debug.r_brk)();
}
