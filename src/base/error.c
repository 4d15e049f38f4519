#include "base/error.h"

#include <stdarg.h>
#include <string.h>

NSP_PRINTF(3, 0)
static struct nsp_error *compose(int code, const char *cause, const char *format, va_list args)
{
    NSP_AUTO_FREE char *context = nsp_vformat(format, args);
    struct nsp_error *err = nsp_alloc(1, sizeof *err);
    err->code = code;
    err->message = cause ? nsp_format("%s: %s", context, cause) : nsp_strdup(context);
    return err;
}

struct nsp_error *nsp_error_create(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct nsp_error *err = compose(0, NULL, format, args);
    va_end(args);
    return err;
}

struct nsp_error *nsp_error_system(int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct nsp_error *err = compose(code, strerror(code), format, args);
    va_end(args);
    return err;
}

struct nsp_error *nsp_error_wrap(struct nsp_error *cause, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct nsp_error *err = compose(cause->code, cause->message, format, args);
    va_end(args);
    nsp_error_destroy(cause);
    return err;
}

void nsp_error_destroy(struct nsp_error *err)
{
    if (!err)
        return;
    free(err->message);
    free(err);
}
