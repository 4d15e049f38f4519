#include "jit/perf_map.h"

#include <ctype.h>

#include "jit/names.h"
#include "text/byte_order_mark.h"
#include "text/text.h"

#define LONGEST_LINE (1 << 20)

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && isblank((unsigned char)*at))
        at++;
    return at;
}

/* With or without "0x", and followed by blanks. */
static bool take_hex(const char **cursor, const char *end, uint64_t *value)
{
    const char *at = *cursor;
    if (end - at > 2 && at[0] == '0' && tolower((unsigned char)at[1]) == 'x')
        at += 2;
    const char *start = at;
    for (*value = 0; at < end && isxdigit((unsigned char)*at) && !(*value >> 60); at++)
        *value = *value << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    *cursor = skip_blanks(at, end);
    return at > start && *cursor > at;
}

static void read_line(struct nsp_perf_map *reader, const char *at, size_t length, uint64_t ns)
{
    const char *end = at + length;
    if (!reader->lines++)
        at += nsp_byte_order_mark_size(at, length);
    while (end > at && isspace((unsigned char)end[-1]))
        end--;
    at = skip_blanks(at, end);
    if (at == end)
        return;
    struct nsp_jit_code code = {0};
    uint64_t size = 0;
    if (!take_hex(&at, end, &code.address) || !take_hex(&at, end, &size) || size > UINT32_MAX ||
        !*at || memchr(at, '\r', (size_t)(end - at))) {
        if (!reader->bad_lines++)
            reader->first_bad_line = reader->lines;
        return;
    }
    code.size = (uint32_t)size;
    nsp_jit_name_read(reader->map, at, strnlen(at, (size_t)(end - at)), &code);
    nsp_jit_map_load(reader->map, ns, &code);
}

static void read_unfinished(struct nsp_perf_map *reader, uint64_t ns)
{
    read_line(reader, (const char *)reader->unfinished.items, reader->unfinished.count, ns);
    reader->unfinished.count = 0;
}

void nsp_perf_map_feed(struct nsp_perf_map *reader, const uint8_t *bytes, size_t size, uint64_t ns)
{
    if (reader->has_stopped)
        return;
    for (const uint8_t *end; size && (end = memchr(bytes, '\n', size));) {
        size_t length = (size_t)(end - bytes) + 1;
        nsp_put_bytes(&reader->unfinished, bytes, length);
        read_unfinished(reader, ns);
        bytes += length;
        size -= length;
    }
    nsp_put_bytes(&reader->unfinished, bytes, size);
    reader->has_stopped = reader->unfinished.count > LONGEST_LINE;
    if (reader->has_stopped)
        NSP_RELEASE(&reader->unfinished);
}

char *nsp_perf_map_finish(struct nsp_perf_map *reader, uint64_t ns)
{
    if (reader->unfinished.count)
        read_unfinished(reader, ns);
    NSP_RELEASE(&reader->unfinished);
    char *fault = NULL;
    if (reader->bad_lines)
        fault = nsp_format(
            "line %zu is not \"START SIZE name\" with two hexadecimal numbers; %zu of %zu "
            "lines are left out",
            reader->first_bad_line, reader->bad_lines, reader->lines);
    if (reader->has_stopped)
        nsp_text_append(&fault, "; ", "line %zu is over 1 MiB long; what comes before is used",
                        reader->lines + 1);
    return fault;
}
