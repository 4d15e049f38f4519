#include "export/export.h"

#include <strings.h>

#include "export/labels.h"
#include "text/text.h"

static const struct nsp_export_format *const formats[] = {
    &nsp_export_perfetto, &nsp_export_chrome, &nsp_export_csv,
    &nsp_export_pprof,    &nsp_export_folded, &nsp_export_dot,
};

const struct nsp_export_format *nsp_export_format_named(const char *name)
{
    for (size_t i = 0; i < NSP_LENGTH(formats); i++)
        if (!strcmp(name, formats[i]->name))
            return formats[i];
    return NULL;
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && !strcasecmp(text + length - strlen(end), end);
}

const struct nsp_export_format *nsp_export_format_of_path(const char *path)
{
    for (size_t i = 0; i < NSP_LENGTH(formats); i++)
        for (const char *const *extension = formats[i]->extensions; *extension; extension++)
            if (ends_with(path, *extension))
                return formats[i];
    return NULL;
}

struct nsp_notices nsp_export_notices(const struct nsp_export *export, bool whole)
{
    struct nsp_notices notices = nsp_notices_of(
        export->trace,
        (struct nsp_notice_style){.raw = export->times == NSP_TIMES_RAW, .whole = whole});
    NSP_EACH (notice, &notices) {
        NSP_AUTO_FREE char *message = (char *)notice->message;
        notice->message = nsp_text_harmless(message, true);
    }
    return notices;
}

char *nsp_export_command(const struct nsp_export *export)
{
    NSP_AUTO_FREE char *command = nsp_trace_command_line(export->trace);
    return nsp_text_harmless(command, true);
}

/* A spreadsheet would run text that starts like a formula. Tabs and returns, which can hide such a
 * start, are escaped anyway. */
/* A spreadsheet would run text that starts like a formula. Tabs and returns, which can hide such a
 * start, are escaped anyway. */
char *nsp_export_csv_text(const char *text)
{
    char first = text[strspn(text, " ")];
    NSP_AUTO_FREE char *inert = nsp_format("%s%s", first && strchr("=+-@", first) ? "'" : "", text);
    return nsp_quote(inert, '"');
}
