#include "cli/report/exclusions.h"

#include "text/text.h"
#include "text/units.h"

enum {
    MOST_PATTERNS = 10,
    LONGEST_EXACT_NAME = 48,
};

static const double worthwhile_overhead = 0.1;                /* Of the traced time. */
static const double worthwhile_function = 0.01, enough = 0.8; /* Of the overhead. */

/* Nobody wants to paste a screenful of template arguments, and the other instances of a cheap
 * template are cheap too. */
static char *pattern_for(const char *name)
{
    const char *open = strchr(name, '<'), *close = strrchr(name, '>');
    if (strlen(name) <= LONGEST_EXACT_NAME || !open || open == name || !close || close < open)
        return nsp_glob_quote(name);
    NSP_AUTO_FREE char *start = nsp_format("%.*s", (int)(open - name), name);
    NSP_AUTO_FREE char *before = nsp_glob_quote(start);
    NSP_AUTO_FREE char *after = nsp_glob_quote(close);
    return nsp_format("%s<*%s", before, after);
}

static int by_falling_cost(const void *left, const void *right)
{
    const struct nsp_function_row *a = left, *b = right;
    int order = NSP_COMPARE(b->figures.hook_cost_ns, a->figures.hook_cost_ns);
    return order ? order : NSP_COMPARE(a->function, b->function);
}

struct nsp_exclusions nsp_exclusions_choose(struct nsp_view *view,
                                            const struct nsp_function_rows *functions)
{
    struct nsp_exclusions chosen = {0};
    if (view->summary->overhead_ns <= worthwhile_overhead * view->summary->traced_ns)
        return chosen;
    NSP_EACH (row, functions)
        chosen.whole_ns += row->figures.hook_cost_ns;
    /* The overhead of hidden calls is in no row. */
    const struct nsp_trace_omissions *omitted = &view->summary->catalog->omitted;
    if (view->trace->filter_text || omitted->depth || omitted->rooted || omitted->min_ns)
        chosen.whole_ns = NSP_MAX(chosen.whole_ns, view->summary->overhead_ns);

    NSP_AUTO_VECTOR struct nsp_function_rows dearest = {0};
    NSP_EACH (row, functions) {
        bool is_cheap = !row->figures.timed || row->figures.self_ns < 3 * row->figures.hook_cost_ns;
        uint8_t role = view->summary->catalog->functions.items[row->function].role;
        if (is_cheap && !nsp_is_heap_role(role) && row->figures.calls > 1 &&
            row->figures.hook_cost_ns > worthwhile_function * chosen.whole_ns)
            NSP_PUSH(&dearest, *row);
    }
    NSP_SORT(&dearest, by_falling_cost);

    NSP_EACH (row, &dearest) {
        NSP_AUTO_FREE char *pattern = pattern_for(nsp_trace_name(view->trace, row->function));
        if (!nsp_strings_contain(&chosen.patterns, pattern)) {
            if (chosen.patterns.count == MOST_PATTERNS ||
                chosen.saved_ns >= enough * chosen.whole_ns)
                continue;
            NSP_PUSH(&chosen.patterns, nsp_strdup(pattern));
        }
        chosen.saved_ns += row->figures.hook_cost_ns;
    }
    return chosen;
}

void nsp_exclusions_print(const struct nsp_terminal *terminal,
                          const struct nsp_exclusions *exclusions)
{
    NSP_AUTO_FREE char *options = NULL;
    NSP_EACH (pattern, &exclusions->patterns) {
        NSP_AUTO_FREE char *word = nsp_shell_quote(*pattern);
        nsp_text_append(&options, " ", "-x %s", word);
    }
    if (!options)
        return;
    nsp_terminal_say(terminal, NSP_STYLE_PLAIN,
                     "For sharper times, remove %s of that overhead by recording with:",
                     nsp_format_share(exclusions->saved_ns, exclusions->whole_ns).text);
    nsp_terminal_line(terminal, NSP_STYLE_ACCENT, "  %s", options);
}

void nsp_exclusions_deinit(struct nsp_exclusions *exclusions)
{
    nsp_strings_release(&exclusions->patterns);
}
