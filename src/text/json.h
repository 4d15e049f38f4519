/* A streaming JSON writer, so that a view of any size needs no memory for its output. The root's
 * members and the rows of its arrays each get a line.
 *
 * `key` is a trusted name inside an object, and NULL elsewhere. Write errors stay in the stream. */
#pragma once

#include <stdbool.h>

#include "text/output.h"

enum {
    NSP_JSON_DEEPEST_LINE = 2
};

/* Start with `{.output.stream = stream}`. Ending the root flushes it. */
struct nsp_json {
    unsigned depth;
    bool has_members; /* The innermost open container has. */
    struct nsp_output output;
};

void nsp_json_begin_object(struct nsp_json *json, const char *key);
void nsp_json_end_object(struct nsp_json *json);
void nsp_json_begin_array(struct nsp_json *json, const char *key);
void nsp_json_end_array(struct nsp_json *json);

void nsp_json_null(struct nsp_json *json, const char *key);
void nsp_json_bool(struct nsp_json *json, const char *key, bool value);

/* The slow path of nsp_json_begin_member. */
void nsp_json_separate(struct nsp_json *json);

/* The value comes next, straight to the output. Inline, so that the key's length is a constant. */
__attribute__((always_inline)) static inline void nsp_json_begin_member(struct nsp_json *json,
                                                                        const char *key)
{
    if (json->has_members && json->depth > NSP_JSON_DEEPEST_LINE)
        nsp_output_text(&json->output, ", ");
    else
        nsp_json_separate(json);
    if (!key)
        return;
    size_t length = strlen(key);
    char *at = nsp_output_reserve(&json->output, length + 4);
    *at = '"';
    at = mempcpy(at + 1, key, length);
    nsp_output_commit(&json->output, mempcpy(at, "\": ", 3));
}

__attribute__((always_inline)) static inline void nsp_json_integer(struct nsp_json *json,
                                                                   const char *key, uint64_t value)
{
    nsp_json_begin_member(json, key);
    nsp_output_integer(&json->output, value);
}

/* `literal` is valid JSON. */
__attribute__((always_inline)) static inline void
nsp_json_literal(struct nsp_json *json, const char *key, const char *literal)
{
    nsp_json_begin_member(json, key);
    nsp_output_text(&json->output, literal);
}

/* The integer if `known`, else null. */
__attribute__((always_inline)) static inline void
nsp_json_optional(struct nsp_json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        nsp_json_integer(json, key, value);
    else
        nsp_json_literal(json, key, "null");
}

/* Null unless finite. */
void nsp_json_real(struct nsp_json *json, const char *key, double value);

/* Whole nanoseconds, never negative; null unless `measured`. */
void nsp_json_time(struct nsp_json *json, const char *key, bool measured, double ns);

/* Null for NULL. Bytes that are not UTF-8 become U+FFFD. */
void nsp_json_string(struct nsp_json *json, const char *key, const char *text);

/* The same, with its quotes, for those who write their JSON by hand. */
void nsp_output_json_string(struct nsp_output *output, const char *text);

/* The same in memory, for the caller to free. */
char *nsp_json_quote(const char *text);
