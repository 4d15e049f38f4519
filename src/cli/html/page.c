#include "cli/html/page.h"

#include "export/gzip.h"

/* From template.S. If the page could not be built, it is the reason, which starts with no '<'. */
extern const char nsp_page_template[];

struct nsp_error *nsp_page_check_built(void)
{
    if (*nsp_page_template == '<')
        return NULL;
    return nsp_error_create("this nanospan was built without its page, because %.*s. Build it "
                            "again where Node.js 18 or later, npm and its registry are available; "
                            "'export --format svg' works without them",
                            (int)strcspn(nsp_page_template, "\n"), nsp_page_template);
}

void nsp_page_write_head(struct nsp_page *page)
{
    fputs(nsp_page_template, page->file);
}

static ssize_t compress_part(void *gzip, const char *data, size_t size)
{
    nsp_gzip_write(gzip, data, size);
    return (ssize_t)size;
}

void nsp_page_begin_part(struct nsp_page *page, struct nsp_view *view)
{
    page->packed_stream = open_memstream(&page->packed, &page->packed_size);
    if (!page->packed_stream)
        nsp_out_of_memory();
    page->gzip = nsp_gzip_begin(page->packed_stream);
    nsp_gzip_try_harder(page->gzip);
    page->part = fopencookie(page->gzip, "w", (cookie_io_functions_t){.write = compress_part});
    if (!page->part)
        nsp_out_of_memory();
    view->terminal.stream = page->part;
}

void nsp_page_begin_json(struct nsp_page *page, struct nsp_json *json)
{
    nsp_page_begin_part(page, page->view);
    json->depth = 0;
    json->has_members = false;
    json->output.stream = page->part;
    json->output.flushed = json->output.used = 0;
    nsp_json_begin_object(json, NULL);
}

static void write_base64(struct nsp_output *output, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        size_t left = size - at;
        unsigned bits = (unsigned)bytes[at] << 16 | (left > 1 ? (unsigned)bytes[at + 1] << 8 : 0) |
                        (left > 2 ? bytes[at + 2] : 0);
        char group[] = "====";
        for (size_t i = 0; i < 4 && i <= left; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        nsp_output_bytes(output, group, 4);
    }
}

void nsp_page_end_part(struct nsp_page *page, struct nsp_json *json, const char *name_format, ...)
{
    if (json)
        nsp_json_end_object(json);
    fclose(page->part);
    nsp_gzip_end(page->gzip);
    if (fclose(page->packed_stream))
        nsp_out_of_memory();
    va_list args;
    va_start(args, name_format);
    NSP_AUTO_FREE char *name = nsp_vformat(name_format, args);
    va_end(args);

    fprintf(page->file, "<script type=\"application/gzip\" id=\"part-%s\">", name);
    struct nsp_output output = {.stream = page->file};
    write_base64(&output, (const uint8_t *)page->packed, page->packed_size);
    nsp_output_text(&output, "</script>\n");
    nsp_output_flush(&output);
    page->size += output.flushed;
    free(page->packed);
}

void nsp_page_add_tab(struct nsp_page *page, const char *name)
{
    NSP_PUSH(&page->tabs, nsp_strdup(name));
}

struct nsp_view nsp_page_view_of(const struct nsp_page *page, struct nsp_trace *trace)
{
    struct nsp_view view = *page->view;
    view.trace = trace;
    view.path = trace->path;
    view.summary = &trace->summary;
    return view;
}

void nsp_page_deinit(struct nsp_page *page)
{
    NSP_EACH (suspect, &page->suspects)
        free(suspect->name);
    NSP_RELEASE(&page->suspects);
    NSP_RELEASE(&page->table);
    nsp_page_end_survey(page);
    nsp_page_close_transactions(page);
    nsp_outline_deinit(&page->outline);
    NSP_RELEASE(&page->tails);
    NSP_RELEASE(&page->functions);
    nsp_strings_release(&page->tabs);
    nsp_notices_deinit(&page->notes);
}
