#include "cli/annotate/annotate_listing.h"
#include "cli/output/rows.h"
#include "cli/report/report_lines.h"

static void write_listing(struct nsp_view *view, const struct nsp_annotation *listing,
                          struct nsp_json *json)
{
    nsp_row_write_json(
        view, json,
        &(struct nsp_row){.function = listing->row->function, .figures = &listing->row->figures});
    NSP_AUTO_VECTOR struct nsp_line_counts lines = nsp_annotation_lines(view, listing);
    nsp_json_begin_array(json, "lines");
    NSP_EACH (line, &lines) {
        nsp_json_begin_object(json, NULL);
        nsp_line_write_json(view, json, line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
    nsp_json_begin_array(json, "code");
    for (size_t i = 0; i < listing->count; i++) {
        const struct nsp_address_count *address = &listing->addresses[i];
        struct nsp_line_count line = address->line;
        line.count = address->count;
        struct nsp_disassembly text;
        const char *target = nsp_annotation_disassemble(view->trace, address, &text);
        nsp_json_begin_object(json, NULL);
        nsp_json_optional(json, "address", address->address || address->bytes, address->address);
        if (view->summary->of_samples) {
            nsp_json_optional(json, "piece", address->object, address->object);
            nsp_json_string(json, "inlined_into",
                            address->host == address->function
                                ? NULL
                                : nsp_trace_name(view->trace, address->host));
        }
        nsp_json_string(json, "mnemonic", address->bytes ? text.mnemonic : NULL);
        nsp_json_string(json, "operands", address->bytes ? text.operands : NULL);
        nsp_json_string(json, "target", target);
        nsp_line_write_json(view, json, &line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

void nsp_annotations_write_json(struct nsp_view *view, const struct nsp_annotations *listings)
{
    struct nsp_json json;
    nsp_view_begin_json(view, &json);
    nsp_json_begin_array(&json, "functions");
    NSP_EACH (listing, listings) {
        nsp_json_begin_object(&json, NULL);
        write_listing(view, listing, &json);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}
