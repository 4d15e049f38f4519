/* The items of `dump`, as LLDB prints them. */
#pragma once

#include "query/flow/item_cursor.h"
#include "text/output.h"

enum nsp_dump_format {
    NSP_DUMP_TEXT,
    NSP_DUMP_JSON,
    NSP_DUMP_PRETTY_JSON,
};

struct nsp_dump_style {
    enum nsp_dump_format format;
    bool raw, kind, time;
    bool unicode;
};

struct nsp_dump_printer;

/* The first line of text. */
void nsp_dump_print_thread(FILE *stream, const struct nsp_thread_row *thread);

/* Where an instruction is, as its header says. The caller frees it. */
char *nsp_dump_header(const struct nsp_instruction_info *info);

/* Starts the output. */
struct nsp_dump_printer *nsp_dump_begin(FILE *stream, struct nsp_dump_style style,
                                        const struct nsp_thread_row *thread);

/* `item` is the cursor's. Returns false once the stream has failed. */
bool nsp_dump_item(struct nsp_dump_printer *printer, struct nsp_item_cursor *cursor,
                   const struct nsp_item *item);

/* Ends the output, and frees the printer. */
void nsp_dump_end(struct nsp_dump_printer *printer, bool has_more);
