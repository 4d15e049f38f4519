#include "adapters/python/versions.h"

#include <stdlib.h>
#include <string.h>

#define CALL_3_13 53
#define PUT_OFF (16 << 4 | 4) /* A counter with 16 runs to go, and its backoff. */

int nsp_python_minor;

void nsp_python_version_init(void)
{
    nsp_python_minor = (int)strtol(Py_GetVersion() + strlen("3."), NULL, 10);
}

/* 3.13 specialises such a call into one that ignores the evaluator. It does so when the counter
 * that follows the instruction runs out, which it still can once calls are left out. */
void nsp_python_keep_init_call(const struct py_frame *caller)
{
    if (nsp_python_minor == 13 && caller && (uint8_t)caller->instruction_3_13[0] == CALL_3_13)
        caller->instruction_3_13[1] = PUT_OFF;
}
