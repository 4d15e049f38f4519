/* Reads a JSON document by its expected shape. The first fault is kept, with the path to it, and
 * from then on every value reads as absent: a reader checks once, at the end. */
#pragma once

#include "base/reader.h"
#include "import/libraries.h"

struct nsp_json_document {
    struct nsp_jansson jansson;
    json_t *root;
    struct nsp_error *fault;
};

struct nsp_json_field {
    struct nsp_json_document *document;
    json_t *value; /* NULL if it is absent or null. */
    char path[96];
};

/* `document` is zeroed, and needs nsp_json_document_deinit after an error too. */
struct nsp_error *nsp_json_document_init(struct nsp_json_document *document, struct nsp_reader text,
                                         struct nsp_json_field *root);
void nsp_json_document_deinit(struct nsp_json_document *document);

struct nsp_json_field nsp_field_member(struct nsp_json_field object, const char *key);
struct nsp_json_field nsp_field_item(struct nsp_json_field array, size_t index);

/* For these, an absent value is a fault. */
size_t nsp_field_count(struct nsp_json_field array);
const char *nsp_field_text(struct nsp_json_field field);

/* An integer, or a string of one in decimal or hex. */
uint64_t nsp_field_number(struct nsp_json_field field, uint64_t most);

/* The message follows the field's path. */
void nsp_field_reject(struct nsp_json_field field, const char *format, ...) NSP_PRINTF(2, 3);
