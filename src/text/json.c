#include "text/json.h"

#include <math.h>

#include "text/text.h"

static inline void put(struct nsp_json *json, const char *text)
{
    nsp_output_text(&json->output, text);
}

static void new_line(struct nsp_json *json)
{
    put(json, "\n");
    for (unsigned level = 0; level < json->depth; level++)
        put(json, "  ");
}

void nsp_json_separate(struct nsp_json *json)
{
    if (json->has_members)
        nsp_output_bytes(&json->output, ", ", json->depth > NSP_JSON_DEEPEST_LINE ? 2 : 1);
    if (json->depth && json->depth <= NSP_JSON_DEEPEST_LINE)
        new_line(json);
    json->has_members = true;
}

static void put_member(struct nsp_json *json, const char *key, const char *literal)
{
    nsp_json_begin_member(json, key);
    put(json, literal);
}

static void begin_container(struct nsp_json *json, const char *key, const char *bracket)
{
    put_member(json, key, bracket);
    json->depth++;
    json->has_members = false;
}

static void end_container(struct nsp_json *json, const char *bracket)
{
    if (json->depth-- <= NSP_JSON_DEEPEST_LINE && json->has_members)
        new_line(json);
    json->has_members = true;
    put(json, bracket);
    if (json->depth)
        return;
    new_line(json);
    nsp_output_flush(&json->output);
}

void nsp_json_begin_object(struct nsp_json *json, const char *key)
{
    begin_container(json, key, "{");
}

void nsp_json_end_object(struct nsp_json *json)
{
    end_container(json, "}");
}

void nsp_json_begin_array(struct nsp_json *json, const char *key)
{
    begin_container(json, key, "[");
}

void nsp_json_end_array(struct nsp_json *json)
{
    end_container(json, "]");
}

void nsp_json_null(struct nsp_json *json, const char *key)
{
    put_member(json, key, "null");
}

void nsp_json_bool(struct nsp_json *json, const char *key, bool value)
{
    put_member(json, key, value ? "true" : "false");
}

void nsp_json_real(struct nsp_json *json, const char *key, double value)
{
    char number[32];
    snprintf(number, sizeof number, "%.6g", value);
    put_member(json, key, isfinite(value) ? number : "null");
}

void nsp_json_time(struct nsp_json *json, const char *key, bool measured, double ns)
{
    bool known = measured && ns < 0x1p63;
    nsp_json_optional(json, key, known, known && ns > 0 ? (uint64_t)llround(ns) : 0);
}

void nsp_output_json_string(struct nsp_output *output, const char *text)
{
    nsp_output_text(output, "\"");
    const char *unwritten = text;
    while (*text) {
        uint32_t c = (uint8_t)*text;
        size_t length = c < 0x80 ? 1 : nsp_utf8_decode(text, &c);
        if (length && !nsp_is_control(c) && c != '"' && c != '\\') {
            text += length;
            continue;
        }
        nsp_output_bytes(output, unwritten, (size_t)(text - unwritten));
        char escape[sizeof "\\uffffffff"] = {'\\', (char)c};
        if (!length || nsp_is_control(c))
            snprintf(escape, sizeof escape, "\\u%04x", length ? c : 0xfffd);
        nsp_output_text(output, escape);
        text += length ? length : 1;
        unwritten = text;
    }
    nsp_output_bytes(output, unwritten, (size_t)(text - unwritten));
    nsp_output_text(output, "\"");
}

void nsp_json_string(struct nsp_json *json, const char *key, const char *text)
{
    put_member(json, key, text ? "" : "null");
    if (text)
        nsp_output_json_string(&json->output, text);
}

char *nsp_json_quote(const char *text)
{
    char *quoted = NULL;
    size_t size = 0;
    NSP_AUTO_FREE struct nsp_output *output = nsp_resize(NULL, 1, sizeof *output);
    output->used = output->flushed = 0;
    output->stream = open_memstream(&quoted, &size);
    if (!output->stream)
        nsp_out_of_memory();
    nsp_output_json_string(output, text);
    nsp_output_flush(output);
    if (fclose(output->stream))
        nsp_out_of_memory();
    return quoted;
}
