#include "export/export.h"

#include <strings.h>

#include "export/labels.h"
#include "text/text.h"

static const struct nsp_export_format *const formats[] = {
    &nsp_export_perfetto, &nsp_export_chrome, &nsp_export_csv,
    &nsp_export_pprof,    &nsp_export_folded, &nsp_export_svg,
    &nsp_export_dot,      &nsp_export_otf2,   &nsp_export_paraver,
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

size_t nsp_export_stem_length(const struct nsp_export_format *format, const char *path)
{
    const char *extension = format->extensions[0];
    return strlen(path) - (ends_with(path, extension) ? strlen(extension) : 0);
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
char *nsp_export_csv_text(const char *text)
{
    char first = text[strspn(text, " ")];
    NSP_AUTO_FREE char *inert = nsp_format("%s%s", first && strchr("=+-@", first) ? "'" : "", text);
    return nsp_quote(inert, '"');
}

char *nsp_csv_thread_cells(const struct nsp_trace *trace, const struct nsp_map *process_names,
                           uint32_t number)
{
    const struct nsp_thread_row *thread = &trace->whole->threads.items[number];
    NSP_AUTO_FREE char *process =
        nsp_export_csv_text(nsp_map_get_pointer(process_names, thread->pid));
    NSP_AUTO_FREE char *name = nsp_export_csv_text(thread->name);
    return nsp_format("%u,%u,%u,%s,%s,", thread->pid, thread->tid, number, process, name);
}

char *nsp_csv_name_cells(struct nsp_trace *trace, uint32_t label)
{
    const struct nsp_trace_function *function = nsp_label_function(trace, label);
    NSP_AUTO_FREE char *text = nsp_label_name(trace, label);
    NSP_AUTO_FREE char *name = nsp_export_csv_text(text);
    NSP_AUTO_FREE char *module =
        function ? nsp_export_csv_text(nsp_trace_module_name(trace, function->module)) : NULL;
    return nsp_format("%s,%s,", name, module ? module : "");
}
