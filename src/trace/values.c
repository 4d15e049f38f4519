#include "trace/values.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/reader.h"

enum {
    NUMBER_SIZE = 48,
    /* The most that one value needs: a string, and the same with every byte escaped. */
    VALUE_TEXT_SIZE = 5 * NSP_LONGEST_STRING + 16,
};

/* Each `write` function returns the end of what it wrote, and adds no NUL. */

static char *write_decimal(char *out, unsigned __int128 magnitude, bool negative)
{
    char digits[NUMBER_SIZE];
    char *first = digits + sizeof digits;
    for (; magnitude > UINT64_MAX; magnitude /= 10)
        *--first = (char)('0' + magnitude % 10);
    uint64_t rest = (uint64_t)magnitude;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (negative)
        *--first = '-';
    return mempcpy(out, first, (size_t)(digits + sizeof digits - first));
}

static char *write_address(char *out, uint64_t address)
{
    if (!address)
        return stpcpy(out, "NULL");
    out = stpcpy(out, "0x");
    for (int shift = (63 - __builtin_clzll(address)) & ~3; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[address >> shift & 15];
    return out;
}

static bool is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

/* Escapes are octal, since C lets a hexadecimal one run on into the next character. */
static char *write_quoted(char *out, const char *text, size_t length, char quote)
{
    *out++ = quote;
    for (const char *c = text; c < text + length; c++) {
        uint8_t byte = (uint8_t)*c;
        if (!is_printable(*c) || *c == quote || *c == '\\')
            *out++ = '\\';
        if (is_printable(*c)) {
            *out++ = *c;
        } else if (byte >= '\a' && byte <= '\r') {
            *out++ = "abtnvfr"[byte - '\a'];
        } else {
            for (int shift = byte ? 6 : 0; shift >= 0; shift -= 3)
                *out++ = (char)('0' + (byte >> shift & 7));
        }
    }
    *out++ = quote;
    return out;
}

/* With as few digits as read back to the same number. */
static char *write_real(char *out, long double real, size_t size)
{
    enum {
        SURELY_EXACT = 1000000
    };
    if (real > -SURELY_EXACT && real < SURELY_EXACT && real == (int)real)
        return stpcpy(write_decimal(out, (unsigned)abs((int)real), signbit(real)), ".0");
    int digits = size == sizeof(float) ? FLT_DIG : size == sizeof(double) ? DBL_DIG : LDBL_DIG;
    for (int most = digits + 3;; digits++) {
        int length = snprintf(out, NUMBER_SIZE, "%.*Lg", digits, real);
        long double again = size == sizeof(float)    ? strtof(out, NULL)
                            : size == sizeof(double) ? strtod(out, NULL)
                                                     : strtold(out, NULL);
        if (again == real || digits == most)
            return out + length;
    }
}

/* From its fields, since not every 80-bit pattern is a number that the C library can take. */
static long double extended_real(uint64_t significand, uint16_t sign_and_exponent)
{
    enum {
        SPECIAL = 0x7fff,
        BIAS = 16383 + 63
    };
    int exponent = sign_and_exponent & SPECIAL;
    long double magnitude = significand << 1 ? NAN : INFINITY;
    if (exponent != SPECIAL)
        magnitude = ldexpl((long double)significand, NSP_MAX(exponent, 1) - BIAS);
    return sign_and_exponent > SPECIAL ? -magnitude : magnitude;
}

static char *decode_real(struct nsp_value *value, size_t size, unsigned __int128 bits, char *out)
{
    union {
        uint64_t word;
        float narrow;
        double wide;
    } low = {(uint64_t)bits};
    long double real = size == sizeof low.narrow ? low.narrow
                       : size == sizeof low.wide ? low.wide
                                                 : extended_real(low.word, (uint16_t)(bits >> 64));
    value->kind = NSP_VALUE_REAL;
    value->real = (double)real;
    return write_real(out, real, size);
}

/* One that needs over 64 bits has its text alone. */
static char *decode_integer(struct nsp_value *value, size_t size, bool is_signed,
                            unsigned __int128 bits, char *out)
{
    bool negative = is_signed && (bits >> (8 * size - 1) & 1);
    if (negative && size < sizeof bits)
        bits |= ~(unsigned __int128)0 << 8 * size;
    if (is_signed ? (__int128)bits == (int64_t)bits : bits <= UINT64_MAX) {
        value->kind = is_signed ? NSP_VALUE_SIGNED : NSP_VALUE_UNSIGNED;
        value->bits = (uint64_t)bits;
    }
    return write_decimal(out, negative ? -bits : bits, negative);
}

static void name_enumerator(struct nsp_value *value, const struct nsp_parameter *parameter,
                            uint64_t word)
{
    const struct nsp_enumerator *all = parameter->enumerators.items;
    size_t count = parameter->enumerators.count;
    size_t at = nsp_last_at_most(all, count, sizeof *all, word);
    if (!count || all[at].value != word)
        return;
    value->kind = NSP_VALUE_ENUM;
    const char *c = value->string = all[at].name;
    while (is_printable(*c))
        c++;
    if (!*c)
        value->text = value->string;
}

/* Follows an address. Leaves the value a pointer if nothing was read there. */
static char *decode_string(struct nsp_value *value, struct nsp_reader *words, char *out)
{
    uint64_t word = nsp_read_fixed(words, sizeof word);
    size_t length = word & NSP_STRING_LENGTH;
    words->failed |= length > NSP_LONGEST_STRING;
    const char *bytes = (const char *)nsp_read_bytes(words, (length + 7) & ~(size_t)7);
    if (!bytes || !word)
        return write_address(out, value->bits);
    value->kind = NSP_VALUE_STRING;
    value->string = out;
    out = mempcpy(out, bytes, length);
    *out++ = '\0';
    value->text = out;
    out = write_quoted(out, bytes, length, '"');
    return word & NSP_STRING_WHOLE ? out : stpcpy(out, "...");
}

static char *decode(struct nsp_value *value, const struct nsp_parameter *parameter,
                    struct nsp_reader *words, char *out)
{
    size_t size = parameter->size;
    if (parameter->type == NSP_TYPE_AGGREGATE)
        return stpcpy(out, "{...}");
    if (parameter->type == NSP_TYPE_UNKNOWN)
        return stpcpy(out, "?");
    uint64_t word = nsp_low_bytes(nsp_read_fixed(words, sizeof word), size);
    unsigned __int128 bits = word;
    if (size > sizeof word)
        bits |= (unsigned __int128)nsp_read_fixed(words, sizeof word) << 64;
    words->failed |= !size || size > sizeof bits;
    if (words->failed)
        return out;
    switch (parameter->type) {
    case NSP_TYPE_SIGNED:
    case NSP_TYPE_UNSIGNED:
        return decode_integer(value, size, parameter->type == NSP_TYPE_SIGNED, bits, out);
    case NSP_TYPE_SIGNED_ENUM:
    case NSP_TYPE_UNSIGNED_ENUM:
        out = decode_integer(value, size, parameter->type == NSP_TYPE_SIGNED_ENUM, bits, out);
        name_enumerator(value, parameter, word);
        return out;
    case NSP_TYPE_BOOL:
        value->kind = NSP_VALUE_BOOL;
        value->bits = word != 0;
        return stpcpy(out, word ? "true" : "false");
    case NSP_TYPE_CHAR:
        decode_integer(value, size, true, bits, out);
        return write_quoted(out, &(char){(char)word}, 1, '\'');
    case NSP_TYPE_REAL:
        return decode_real(value, size, bits, out);
    case NSP_TYPE_POINTER:
    case NSP_TYPE_STRING:
        value->kind = NSP_VALUE_POINTER;
        value->bits = word;
        return parameter->type == NSP_TYPE_STRING ? decode_string(value, words, out)
                                                  : write_address(out, word);
    default: /* Nothing says how many words it has, so those after it are lost too. */
        words->failed = true;
        return out;
    }
}

void nsp_values_decode(struct nsp_values *values, const struct nsp_trace_function *function,
                       bool result, const uint64_t *words, size_t count)
{
    const struct nsp_parameters *parameters =
        result ? &function->signature.results : &function->signature.parameters;
    struct nsp_reader reader = nsp_reader_over(words, count * sizeof *words);
    values->count = 0;
    NSP_RESERVE(values, parameters->count);
    NSP_RESERVE(&values->text, parameters->count * VALUE_TEXT_SIZE);
    char *out = values->text.items;
    NSP_EACH (parameter, parameters) {
        struct nsp_value *value = &values->items[values->count++];
        *value = (struct nsp_value){.name = parameter->name, .text = out};
        out = decode(value, parameter, &reader, out);
        *out++ = '\0';
        if (reader.failed)
            *value = (struct nsp_value){.name = parameter->name, .text = "?"};
    }
}

void nsp_values_deinit(struct nsp_values *values)
{
    NSP_RELEASE(&values->text);
    NSP_RELEASE(values);
}
