#include "cli/html/prose.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/bytes.h"

enum {
    SHORTEST_LISTED = 11 /* Of the words in a glossary. */
};

static const char *const style_names[] = {[NSP_STYLE_PLAIN] = "plain",
                                          [NSP_STYLE_BOLD] = "heading",
                                          [NSP_STYLE_DIM] = "remark",
                                          [NSP_STYLE_ACCENT] = "command",
                                          [NSP_STYLE_WARNING] = "warning"};

void nsp_prose_open(struct nsp_prose *prose)
{
    *prose = (struct nsp_prose){.terminal = {.color = true, .unicode = true}};
    prose->terminal.stream = open_memstream(&prose->text, &prose->size);
    if (!prose->terminal.stream)
        nsp_out_of_memory();
}

/* NULL after the last. A terminal's text is harmless, so its only escapes are those around a styled
 * line. */
static char *next_line(struct nsp_prose *prose, enum nsp_style *style)
{
    if (!prose->rest && fclose(prose->terminal.stream))
        nsp_out_of_memory();
    char *line = strtok_r(prose->rest ? NULL : prose->text, "\n", &prose->rest);
    if (!line) {
        free(prose->text);
        return NULL;
    }
    *style = NSP_STYLE_WARNING;
    while (*style != NSP_STYLE_PLAIN && !nsp_starts_with(line, nsp_style_code(*style)))
        --*style;
    line += *style == NSP_STYLE_PLAIN ? 0 : strlen(nsp_style_code(*style));
    line[strcspn(line, "\033")] = '\0';
    return line + strspn(line, " ");
}

void nsp_prose_write_json(struct nsp_prose *prose, struct nsp_json *json)
{
    nsp_json_begin_array(json, "prose");
    enum nsp_style style = NSP_STYLE_PLAIN;
    for (const char *line; (line = next_line(prose, &style));) {
        nsp_json_begin_object(json, NULL);
        nsp_json_string(json, "style", style_names[style]);
        nsp_json_string(json, "text", line);
        nsp_json_end_object(json);
    }
    nsp_json_end_array(json);
}

static uint64_t number_of(struct nsp_glossary *glossary, char *word, size_t length)
{
    char after = word[length];
    word[length] = '\0';
    uint64_t key = nsp_map_key_of(word), number = nsp_map_get(&glossary->numbers, key);
    if (!number) {
        NSP_PUSH(&glossary->words, nsp_strdup(word));
        nsp_map_put(&glossary->numbers, key, number = glossary->words.count);
    }
    word[length] = after;
    return number - 1;
}

static void shorten_line(struct nsp_glossary *glossary, char *line, struct nsp_bytes *out)
{
    while (*line) {
        size_t whole = strcspn(line, " "), length = whole;
        length -= length && strchr(".,:", line[length - 1]);
        whole += line[whole] == ' ';
        if (length >= SHORTEST_LISTED && !isdigit((unsigned char)*line)) {
            char reference[24];
            int size = snprintf(reference, sizeof reference, "\t%" PRIu64,
                                number_of(glossary, line, length));
            nsp_put_bytes(out, reference, (size_t)size);
        } else {
            length = 0;
        }
        nsp_put_bytes(out, line + length, whole - length);
        line += whole;
    }
}

void nsp_prose_write_short(struct nsp_prose *prose, struct nsp_json *json,
                           struct nsp_glossary *glossary)
{
    NSP_AUTO_VECTOR struct nsp_bytes text = {0};
    enum nsp_style style = NSP_STYLE_PLAIN;
    for (char *line; (line = next_line(prose, &style));) {
        if (text.count)
            NSP_PUSH(&text, '\n');
        NSP_PUSH(&text, (uint8_t)*style_names[style]);
        shorten_line(glossary, line, &text);
    }
    NSP_PUSH(&text, '\0');
    nsp_json_string(json, "text", (const char *)text.items);
}

void nsp_glossary_deinit(struct nsp_glossary *glossary)
{
    nsp_strings_release(&glossary->words);
    nsp_map_deinit(&glossary->numbers);
}
