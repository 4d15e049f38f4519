#include "cli/html/prose.h"

void nsp_prose_open(struct nsp_prose *prose)
{
    *prose = (struct nsp_prose){.terminal = {.color = true, .unicode = true}};
    prose->terminal.stream = open_memstream(&prose->text, &prose->size);
    if (!prose->terminal.stream)
        nsp_out_of_memory();
}

/* A terminal's text is harmless, so its only escapes are those around a styled line. */
static void write_line(struct nsp_json *json, char *line)
{
    static const char *const names[] = {[NSP_STYLE_PLAIN] = "plain",
                                        [NSP_STYLE_BOLD] = "heading",
                                        [NSP_STYLE_DIM] = "remark",
                                        [NSP_STYLE_ACCENT] = "command",
                                        [NSP_STYLE_WARNING] = "warning"};
    enum nsp_style style = NSP_STYLE_WARNING;
    while (style != NSP_STYLE_PLAIN && !nsp_starts_with(line, nsp_style_code(style)))
        style--;
    line += style == NSP_STYLE_PLAIN ? 0 : strlen(nsp_style_code(style));
    line[strcspn(line, "\033")] = '\0';
    nsp_json_begin_object(json, NULL);
    nsp_json_string(json, "style", names[style]);
    nsp_json_string(json, "text", line + strspn(line, " "));
    nsp_json_end_object(json);
}

void nsp_prose_write_json(struct nsp_prose *prose, struct nsp_json *json)
{
    if (fclose(prose->terminal.stream))
        nsp_out_of_memory();
    nsp_json_begin_array(json, "prose");
    char *rest = NULL;
    for (char *line = strtok_r(prose->text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        write_line(json, line);
    nsp_json_end_array(json);
    free(prose->text);
}
