/* How Java's methods and files are spelled. The agent shares this, so it needs nothing but libc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Java encodes each half of a surrogate pair on its own. This joins them, to make UTF-8. */
static inline void nsp_java_join_surrogates(char *text)
{
    uint8_t *to = (uint8_t *)text;
    for (const uint8_t *at = to; *at;) {
        if (at[0] != 0xed || (at[1] & 0xf0) != 0xa0 || !at[2] || at[3] != 0xed ||
            (at[4] & 0xf0) != 0xb0 || !at[5]) {
            *to++ = *at++;
            continue;
        }
        uint32_t point = 0x10000 + ((at[1] & 15U) << 16 | (at[2] & 63U) << 10 | (at[4] & 15U) << 6 |
                                    (at[5] & 63U));
        *to++ = (uint8_t)(0xf0 | point >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *to++ = (uint8_t)(0x80 | (point >> shift & 63));
        at += 6;
    }
    *to = 0;
}

/* A hidden class has its address after its name, and before Java 21 a lambda a serial number too.
 * Both would differ from run to run. */
static inline int nsp_java_class_length(const char *holder)
{
    const char *address = strstr(holder, "+0x");
    size_t length = address ? (size_t)(address - holder) : strcspn(holder, ".;"), stem = length;
    while (stem && holder[stem - 1] >= '0' && holder[stem - 1] <= '9')
        stem--;
    const char mark[] = "$$Lambda$";
    size_t size = sizeof mark - 1;
    bool is_numbered = stem >= size && !strncmp(holder + stem - size, mark, size);
    return (int)(is_numbered ? stem - 1 : length);
}

/* Each takes a class as "java/util/HashMap", which may go on with ";", and gives a string for the
 * caller to free, or NULL if memory is short. */

/* "java.util.HashMap.put" */
static inline char *nsp_java_method_name(const char *holder, const char *method)
{
    char *name = NULL;
    if (asprintf(&name, "%.*s.%s", nsp_java_class_length(holder), holder, method) < 0)
        return NULL;
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    nsp_java_join_surrogates(name);
    return name;
}

/* "java/util/HashMap.java" */
static inline char *nsp_java_file_name(const char *holder, const char *source)
{
    const char *slash = memrchr(holder, '/', (size_t)nsp_java_class_length(holder));
    int length = slash && !strchr(source, '/') ? (int)(slash + 1 - holder) : 0;
    char *name = NULL;
    if (asprintf(&name, "%.*s%s", length, holder, source) < 0)
        return NULL;
    nsp_java_join_surrogates(name);
    return name;
}
