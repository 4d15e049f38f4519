/* Fallible functions return NULL on success, else an error that the receiver returns or destroys.
 */
#pragma once

#include "base/memory.h"

struct nsp_error {
    int code; /* The errno behind it, or 0. */
    char *message;
};

#define NSP_NEW_ERROR __attribute__((returns_nonnull, warn_unused_result))

NSP_NEW_ERROR struct nsp_error *nsp_error_create(const char *format, ...) NSP_PRINTF(1, 2);

/* Appends ": " and the text of errno value `code`. */
NSP_NEW_ERROR struct nsp_error *nsp_error_system(int code, const char *format, ...)
    NSP_PRINTF(2, 3);

/* Consumes `cause` and returns it with context prepended. */
NSP_NEW_ERROR struct nsp_error *nsp_error_wrap(struct nsp_error *cause, const char *format, ...)
    NSP_PRINTF(2, 3);

/* Accepts NULL. */
void nsp_error_destroy(struct nsp_error *err);

/* Returns from the calling function if `call` fails. */
#define NSP_TRY(call)                                                                              \
    do {                                                                                           \
        struct nsp_error *nsp_failure = (call);                                                    \
        if (nsp_failure)                                                                           \
            return nsp_failure;                                                                    \
    } while (0)
