#include "base/vector.h"

void *nsp_vector_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
    size_t needed = 0;
    if (__builtin_add_overflow(count, extra, &needed))
        nsp_out_of_memory();
    size_t doubled = NSP_MAX(*capacity * 2, 4);
    *capacity = NSP_MAX(needed, doubled);
    return nsp_resize(items, *capacity, item_size);
}

bool nsp_strings_contain(const struct nsp_strings *strings, const char *text)
{
    NSP_EACH (string, strings)
        if (!strcmp(*string, text))
            return true;
    return false;
}

void nsp_strings_release(struct nsp_strings *strings)
{
    NSP_EACH (text, strings)
        free(*text);
    NSP_RELEASE(strings);
}
