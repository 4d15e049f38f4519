#include "import/json_fields.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/bytes.h"
#include "text/byte_order_mark.h"

#define DIGITS_THAT_FIT 18

/* Jansson refuses integers from 2^63 up, which kernel addresses are. So long ones get quotes. */
static void quote_long_integers(const uint8_t *at, const uint8_t *end, struct nsp_bytes *out)
{
    while (at < end) {
        const uint8_t *start = at++;
        bool all_digits = isdigit(*start);
        if (*start == '"') {
            while (at < end && *at++ != '"')
                at += at[-1] == '\\' && at < end;
        } else if (all_digits || *start == '-') {
            for (; at < end && *at && strchr("0123456789.eE+-", *at); at++)
                all_digits &= isdigit(*at) != 0;
        }
        size_t size = (size_t)(at - start), quotes = all_digits && size > DIGITS_THAT_FIT;
        nsp_put_bytes(out, "\"", quotes);
        nsp_put_bytes(out, start, size);
        nsp_put_bytes(out, "\"", quotes);
    }
}

struct nsp_error *nsp_json_document_init(struct nsp_json_document *document, struct nsp_reader text,
                                         struct nsp_json_field *root)
{
    NSP_TRY(nsp_jansson_load(&document->jansson));
    size_t mark = nsp_byte_order_mark_size(text.data, text.size);
    NSP_AUTO_VECTOR struct nsp_bytes quoted = {0};
    NSP_RESERVE(&quoted, text.size + 1);
    quote_long_integers(text.data + mark, text.data + text.size, &quoted);
    json_error_t error;
    document->root = document->jansson.loadb((const char *)quoted.items, quoted.count,
                                             JSON_REJECT_DUPLICATES, &error);
    *root = (struct nsp_json_field){.document = document, .value = document->root};
    return document->root ? NULL : nsp_error_create("line %d: %s", error.line, error.text);
}

void nsp_json_document_deinit(struct nsp_json_document *document)
{
    if (document->root)
        document->jansson.delete(document->root);
    nsp_error_destroy(document->fault);
}

void nsp_field_reject(struct nsp_json_field field, const char *format, ...)
{
    if (field.document->fault)
        return;
    va_list args;
    va_start(args, format);
    NSP_AUTO_FREE char *message = nsp_vformat(format, args);
    va_end(args);
    field.document->fault = nsp_error_create("%s %s", *field.path ? field.path : "it", message);
}

static bool expect(struct nsp_json_field field, json_type type, const char *name)
{
    if (!field.value)
        nsp_field_reject(field, "is missing");
    else if (json_typeof(field.value) != type)
        nsp_field_reject(field, "is not %s", name);
    return !field.document->fault;
}

static struct nsp_json_field child_of(struct nsp_json_field parent, json_t *value,
                                      const char *format, ...) NSP_PRINTF(3, 4);

static struct nsp_json_field child_of(struct nsp_json_field parent, json_t *value,
                                      const char *format, ...)
{
    parent.value = json_is_null(value) ? NULL : value;
    size_t length = strlen(parent.path);
    va_list args;
    va_start(args, format);
    vsnprintf(parent.path + length, sizeof parent.path - length, format, args);
    va_end(args);
    return parent;
}

struct nsp_json_field nsp_field_member(struct nsp_json_field object, const char *key)
{
    bool sound = expect(object, JSON_OBJECT, "an object");
    return child_of(object, sound ? object.document->jansson.object_get(object.value, key) : NULL,
                    "%s%s", *object.path ? "." : "", key);
}

struct nsp_json_field nsp_field_item(struct nsp_json_field array, size_t index)
{
    return child_of(array, array.document->jansson.array_get(array.value, index), "[%zu]", index);
}

size_t nsp_field_count(struct nsp_json_field array)
{
    return expect(array, JSON_ARRAY, "an array") ? array.document->jansson.array_size(array.value)
                                                 : 0;
}

const char *nsp_field_text(struct nsp_json_field field)
{
    return expect(field, JSON_STRING, "a string")
               ? field.document->jansson.string_value(field.value)
               : "";
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, text[0] == '0' && tolower((uint8_t)text[1]) == 'x' ? 16 : 10);
    return isdigit((uint8_t)*text) && !*end && !errno;
}

uint64_t nsp_field_number(struct nsp_json_field field, uint64_t most)
{
    uint64_t number = 0;
    bool valid = false;
    if (json_is_string(field.value)) {
        valid = parse_number(nsp_field_text(field), &number);
    } else if (expect(field, JSON_INTEGER, "an integer")) {
        number = (uint64_t)field.document->jansson.integer_value(field.value);
        valid = number <= INT64_MAX;
    }
    if (valid && number <= most)
        return number;
    nsp_field_reject(field, "is not an integer from 0 to %" PRIu64, most);
    return 0;
}
