/* Quantities as people read and type them. All the text is ASCII. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Returned by value, so `nsp_format_time(ns).text` lasts until the end of the full expression. */
struct nsp_text {
    char text[32];
};

/* Up to three digits: `4.2 ns`, `815 ns`, `1.50 us`, `12.3 ms`, `75.0 s`, `16m 40s`. */
struct nsp_text nsp_format_time(double ns);

/* An error bound, in two digits and little room: `12ns`, `1.5us`, `320ms`. Rounded up, so that it
 * stays a bound. */
struct nsp_text nsp_format_bound(double ns);

/* Exact, in groups: `1,234,567`. */
struct nsp_text nsp_format_count(uint64_t count);

/* As a count if `is_count`, and else as a time in nanoseconds. */
static inline struct nsp_text nsp_format_amount(double amount, bool is_count)
{
    return is_count ? nsp_format_count((uint64_t)amount) : nsp_format_time(amount);
}

/* `512 B`, `1.50 KB`, `2.00 GB`. A KB is 1,024 bytes, here and in nsp_parse_size. */
struct nsp_text nsp_format_size(uint64_t bytes);

/* `part` of `whole`: `42.0%`, `<0.1%`. */
struct nsp_text nsp_format_share(double part, double whole);

/* `4096`, `64k`, `500M`, `1.5GB`, `2GiB`, in any case. */
struct nsp_error *nsp_parse_size(const char *text, uint64_t *bytes);

/* `250000`, `250k`, `1.5M`, in any case. A k is 1,000. */
struct nsp_error *nsp_parse_count(const char *text, uint64_t *count);

/* `250ns`, `10us`, `1.5 ms`, `2s`, `3m`, `1h`, in any case; or `0`. */
struct nsp_error *nsp_parse_duration(const char *text, uint64_t *ns);

/* `0.5` or `0.5%`, from 0 to 100. */
struct nsp_error *nsp_parse_percent(const char *text, double *percent);

/* Likewise, but it may be over 100. */
struct nsp_error *nsp_parse_growth(const char *text, double *percent);
