#include "text/units.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "text/output.h"

NSP_PRINTF(1, 2) static struct nsp_text text_of(const char *format, ...)
{
    struct nsp_text result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

/* `scaled` has `decimals` digits, at most two, after the point. Without printf, since a replay has
 * millions. */
static struct nsp_text fixed_point(uint64_t scaled, size_t decimals, const char *unit)
{
    struct nsp_text result;
    uint64_t whole = decimals == 2 ? scaled / 100 : decimals ? scaled / 10 : scaled;
    char *end = nsp_write_integer(result.text, whole);
    if (decimals) {
        *end++ = '.';
        end = nsp_write_digits(end, scaled, decimals);
    }
    *end++ = ' ';
    while ((*end++ = *unit++))
        ;
    return result;
}

/* The limits here and below are where rounding would add a fourth digit. */
static struct nsp_text three_digits(double value, const char *unit)
{
    size_t decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
    return fixed_point((uint64_t)llrint(value * (double)nsp_powers_of_ten[decimals]), decimals,
                       unit);
}

struct nsp_text nsp_format_time(double ns)
{
    if (!(ns >= 0.05))
        return fixed_point(0, 0, "ns");
    if (ns < 999.5) {
        uint64_t tenths = (uint64_t)(int64_t)(ns * 10 + 0.5);
        return tenths < 100 && tenths % 10 ? fixed_point(tenths, 1, "ns")
                                           : fixed_point((uint64_t)(int64_t)(ns + 0.5), 0, "ns");
    }
    if (ns < 999.5e3)
        return three_digits(ns / 1e3, "us");
    if (ns < 999.5e6)
        return three_digits(ns / 1e6, "ms");
    if (ns < 999.5e9)
        return three_digits(ns / 1e9, "s");
    uint64_t seconds = (uint64_t)(NSP_MIN(ns, 1e27) / 1e9 + 0.5);
    if (seconds < 3600)
        return text_of("%" PRIu64 "m %02" PRIu64 "s", seconds / 60, seconds % 60);
    uint64_t minutes = (seconds + 30) / 60;
    return text_of("%" PRIu64 "h %02" PRIu64 "m", minutes / 60, minutes % 60);
}

struct nsp_text nsp_format_bound(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = ns > 0 ? ceil(NSP_MIN(ns, 1e27)) : 0;
    size_t unit = 0;
    for (; value > 990 && unit + 1 < NSP_LENGTH(units); unit++)
        value /= 1000;
    if (unit && value <= 9.9)
        return text_of("%.1f%s", ceil(value * 10) / 10, units[unit]);
    return text_of("%.0f%s", value <= 100 ? ceil(value) : ceil(value / 10) * 10, units[unit]);
}

struct nsp_text nsp_format_count(uint64_t count)
{
    struct nsp_text digits = text_of("%" PRIu64, count), result = {{0}};
    size_t length = strlen(digits.text), at = 0;
    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            result.text[at++] = ',';
        result.text[at++] = digits.text[i];
    }
    return result;
}

struct nsp_text nsp_format_size(uint64_t bytes)
{
    static const char *const units[] = {"KB", "MB", "GB", "TB", "PB", "EB"};
    if (bytes < 1000)
        return text_of("%" PRIu64 " B", bytes);
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < NSP_LENGTH(units); unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct nsp_text nsp_format_share(double part, double whole)
{
    double percent = whole > 0 ? 100 * part / whole : 0;
    if (percent > 0 && percent < 0.05)
        return text_of("<0.1%%");
    return text_of("%.*f%%", percent < 99.95, percent);
}

/* Digits with an optional fraction, and none of the signs, exponents and words that strtod takes.
 * A long double holds every 64-bit integer exactly. Returns what follows, or NULL. */
static const char *parse_decimal(const char *text, long double *value)
{
    long double digits = 0, divisor = 1;
    bool in_fraction = false, any = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        any = true;
        digits = digits * 10 + (*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    *value = digits / divisor;
    return any ? text : NULL;
}

/* As parse_decimal, with an optional k, M, G or T, each `base` times the one before. */
static const char *parse_scaled(const char *text, unsigned base, long double *value)
{
    static const char prefixes[] = "kmgt";
    const char *rest = parse_decimal(text, value);
    const char *prefix = rest && *rest ? strchr(prefixes, tolower((unsigned char)*rest)) : NULL;
    if (!prefix)
        return rest;
    for (const char *step = prefixes; step <= prefix; step++)
        *value *= base;
    return rest + 1;
}

static struct nsp_error *to_integer(const char *text, long double value, uint64_t *out)
{
    if (!(value <= (long double)UINT64_MAX))
        return nsp_error_create("'%s' is too large", text);
    *out = (uint64_t)value;
    if (value - (long double)*out >= 0.5L)
        ++*out;
    return NULL;
}

struct nsp_error *nsp_parse_size(const char *text, uint64_t *bytes)
{
    long double value;
    const char *rest = parse_scaled(text, 1024, &value);
    if (rest && rest > text && isalpha((unsigned char)rest[-1]) && !strcasecmp(rest, "ib"))
        rest++;
    if (!rest || (*rest && strcasecmp(rest, "b") != 0))
        return nsp_error_create("'%s' is not a size, such as 64k, 500M or 1.5G", text);
    return to_integer(text, value, bytes);
}

struct nsp_error *nsp_parse_count(const char *text, uint64_t *count)
{
    long double value;
    const char *rest = parse_scaled(text, 1000, &value);
    if (!rest || *rest || (strchr(text, '.') && !isalpha((unsigned char)rest[-1])))
        return nsp_error_create("'%s' is not a whole number, such as 20 or 250k", text);
    return to_integer(text, value, count);
}

struct nsp_error *nsp_parse_duration(const char *text, uint64_t *ns)
{
    static const struct {
        const char *name;
        long double ns;
    } units[] = {{"ns", 1},   {"us", 1e3L}, {"\u00b5s", 1e3L}, {"\u03bcs", 1e3L}, {"ms", 1e6L},
                 {"s", 1e9L}, {"m", 60e9L}, {"min", 60e9L},    {"h", 3600e9L}};
    long double value;
    const char *rest = parse_decimal(text, &value);
    if (rest && !*rest && value == 0)
        return to_integer(text, 0, ns);
    for (size_t i = 0; rest && i < NSP_LENGTH(units); i++) {
        if (strcasecmp(rest + (*rest == ' '), units[i].name) != 0)
            continue;
        value *= units[i].ns;
        return value < 1e18L ? to_integer(text, value, ns)
                             : nsp_error_create("'%s' is too long", text);
    }
    return nsp_error_create("'%s' is not a duration, such as 250ns, 10us, 5ms or 1.5s", text);
}

static bool parse_percent_up_to(const char *text, double most, double *percent)
{
    long double value;
    const char *rest = parse_decimal(text, &value);
    if (!rest || (*rest && strcmp(rest, "%") != 0) || !(value <= most))
        return false;
    *percent = (double)value;
    return true;
}

struct nsp_error *nsp_parse_percent(const char *text, double *percent)
{
    return parse_percent_up_to(text, 100, percent)
               ? NULL
               : nsp_error_create("'%s' is not a percentage from 0 to 100", text);
}

struct nsp_error *nsp_parse_growth(const char *text, double *percent)
{
    return parse_percent_up_to(text, DBL_MAX, percent)
               ? NULL
               : nsp_error_create("'%s' is not a percentage, such as 5%%", text);
}
