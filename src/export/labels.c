#include "export/labels.h"

#include "text/text.h"

size_t nsp_label_count(const struct nsp_trace *trace)
{
    return trace->whole->catalog->functions.count + NSP_LABEL_FIRST_FUNCTION;
}

const struct nsp_trace_function *nsp_label_function(const struct nsp_trace *trace, uint32_t label)
{
    return label < NSP_LABEL_FIRST_FUNCTION
               ? NULL
               : &trace->whole->catalog->functions.items[label - NSP_LABEL_FIRST_FUNCTION];
}

char *nsp_label_name(struct nsp_trace *trace, uint32_t label)
{
    static const char *const scheduling[] = {[NSP_LABEL_BLOCKED] = "(blocked)",
                                             [NSP_LABEL_PREEMPTED] = "(preempted)",
                                             [NSP_LABEL_MIGRATED] = "(migrated)"};
    if (label < NSP_LENGTH(scheduling))
        return nsp_strdup(scheduling[label]);
    const char *name = nsp_trace_name(
        trace, label == NSP_LABEL_RARE_CALLS ? NSP_FOLDED : label - NSP_LABEL_FIRST_FUNCTION);
    return nsp_text_harmless(*name ? name : "(unnamed)", true);
}

/* Readers split frames at semicolons, trim lines, skip comments, and take a number at the end of a
 * name for a second weight. */
static bool would_mislead(const char *name, const char *c)
{
    if (*c == ' ')
        return c == name || !c[strspn(c, " .0123456789")];
    return *c == ';' || (*c == '#' && c == name);
}

char *nsp_folded_name(struct nsp_trace *trace, uint32_t label)
{
    NSP_AUTO_FREE char *name = nsp_label_name(trace, label);
    char *frame = nsp_alloc(strlen(name) + 1, strlen("\\xNN")), *end = frame;
    for (const char *c = name; *c; c++) {
        if (would_mislead(name, c))
            end += sprintf(end, "\\x%02x", *c);
        else
            *end++ = *c;
    }
    return frame;
}

char *nsp_quote(const char *text, char escape)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
    char *quoted = nsp_alloc(strlen(harmless) + 2, 2), *end = quoted;
    *end++ = '"';
    for (const char *c = harmless; *c; c++) {
        if (*c == '"' || *c == escape)
            *end++ = escape;
        *end++ = *c;
    }
    *end = '"';
    return quoted;
}

void nsp_snippet_set(struct nsp_snippet *snippet, char *text)
{
    free(snippet->text);
    *snippet = (struct nsp_snippet){text, strlen(text)};
}

struct nsp_snippets nsp_snippets_for_labels(const struct nsp_trace *trace)
{
    size_t count = nsp_label_count(trace);
    return (struct nsp_snippets){nsp_alloc(count, sizeof(struct nsp_snippet)), count, count};
}

void nsp_snippets_release(struct nsp_snippets *snippets)
{
    NSP_EACH (snippet, snippets)
        free(snippet->text);
    NSP_RELEASE(snippets);
}

struct nsp_map nsp_process_names(const struct nsp_trace *trace)
{
    struct nsp_map names = {0};
    NSP_EACH (thread, &trace->whole->threads) {
        char *earlier = nsp_map_get_pointer(&names, thread->pid);
        if (earlier && thread->tid != thread->pid)
            continue;
        free(earlier);
        nsp_map_put(&names, thread->pid, (uintptr_t)nsp_text_harmless(thread->name, true));
    }
    return names;
}
