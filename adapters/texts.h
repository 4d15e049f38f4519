/* Texts that are known only at run time. Probes carry them to the recorder, and later name them by
 * their keys. */
#pragma once

#include <stdint.h>

#include "adapters/adapter.h"

uint64_t nsp_text_key(const char *text);

/* Makes sure that the recorder has the text before this thread's next probe, and returns the key.
 */
uint64_t nsp_send_keyed_text(const char *text, uint64_t key);

static inline uint64_t nsp_send_text(const char *text)
{
    return nsp_send_keyed_text(text, nsp_text_key(text));
}

/* A sentence for the user, and for every view of the trace. */
__attribute__((format(printf, 1, 2))) void nsp_send_note(const char *format, ...);
