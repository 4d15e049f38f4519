/* Fits a demangled name to a width. One pass lists the stretches that an ellipsis could stand for;
 * they are then cut, least useful first, until the rest fits. A code point counts as a column. */
#include <stdbool.h>

#include "base/bytes.h"
#include "text/names.h"

#define ELLIPSIS "\xe2\x80\xa6"

struct cut {
    size_t start, end;
    size_t depth;  /* How many brackets are open around it. */
    bool is_scope; /* As opposed to a list of arguments. */
};
struct cuts NSP_VECTOR(struct cut);

struct bracket {
    size_t inside;     /* Where its contents start. */
    size_t path_start; /* Where the latest qualified name in it starts. */
    char closer;
    bool holds_arguments;
};

struct scanner {
    const char *name;
    struct NSP_VECTOR(struct bracket) open; /* The first stands for the whole name. */
    struct cuts *cuts;
    bool in_conversion; /* Within the type of `operator a::b`, whose `::` ends no scope. */
};

static bool is_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || (c & 0x80);
}

/* The length of the symbol after `operator`, if it could be taken for brackets. */
static size_t operator_length(const char *text)
{
    static const char *const symbols[] = {"<=>", "<<", ">>", "->", "<", ">", "()", "[]"};
    for (size_t i = 0; i < NSP_LENGTH(symbols); i++)
        if (nsp_starts_with(text, symbols[i]))
            return strlen(symbols[i]);
    return 0;
}

static size_t scan_word(struct scanner *scanner, size_t start)
{
    const char *name = scanner->name;
    size_t end = start;
    while (is_word(name[end]))
        end++;
    if (end - start != strlen("operator") || !nsp_starts_with(name + start, "operator"))
        return end;
    scanner->in_conversion |= name[end] == ' ' && scanner->open.count == 1;
    return end + operator_length(name + end);
}

/* Arguments follow a name. Other brackets are part of one: `(anonymous namespace)`, and Rust's
 * `<T as Trait>` and `slice::<impl [T]>`. */
static bool starts_arguments(const char *name, size_t at)
{
    if (!at || (name[at] != '<' && name[at] != '('))
        return false;
    if (name[at - 1] == ':')
        return name[at] == '<' && !nsp_starts_with(name + at, "<impl ");
    if (name[at - 1] == ' ') /* Only in `operator< <T>`. */
        return at > 1 && name[at - 2] == '<';
    return !strchr("<([&", name[at - 1]);
}

static void close_bracket(struct scanner *scanner, size_t at)
{
    char closer = scanner->name[at];
    /* A `<` that is still open at another closer was a comparison. */
    while (closer != '>' && NSP_LAST(&scanner->open).closer == '>')
        scanner->open.count--;
    struct bracket last = NSP_LAST(&scanner->open);
    if (last.closer != closer)
        return;
    scanner->open.count--;
    if (last.holds_arguments)
        NSP_PUSH(scanner->cuts, {last.inside, at, scanner->open.count, false});
}

/* Returns where the next token starts. */
static size_t scan_token(struct scanner *scanner, size_t at)
{
    static const char openers[] = "<([{", closers[] = ">)]}";
    const char *name = scanner->name, *opener = strchr(openers, name[at]);
    if (is_word(name[at]))
        return scan_word(scanner, at);
    if (nsp_starts_with(name + at, "->"))
        return at + 2;
    if (nsp_starts_with(name + at, "::")) {
        if (!scanner->in_conversion && !starts_arguments(name, at + 2))
            NSP_PUSH(scanner->cuts,
                     {NSP_LAST(&scanner->open).path_start, at, scanner->open.count, true});
        return at + 2;
    }
    if (opener)
        NSP_PUSH(&scanner->open,
                 {at + 1, at + 1, closers[opener - openers], starts_arguments(name, at)});
    else if (strchr(closers, name[at]))
        close_bracket(scanner, at);
    else if (scanner->open.count > 1)
        NSP_LAST(&scanner->open).path_start = at + 1;
    return at + 1;
}

static int compare_cuts(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    if (a->is_scope != b->is_scope)
        return a->is_scope ? 1 : -1;
    return a->depth != b->depth ? NSP_COMPARE(b->depth, a->depth) : NSP_COMPARE(a->end, b->end);
}

static void list_cuts(const char *name, struct cuts *cuts)
{
    struct scanner scanner = {.name = name, .cuts = cuts};
    NSP_PUSH(&scanner.open, {0});
    for (size_t at = 0; name[at];)
        at = scan_token(&scanner, at);
    NSP_RELEASE(&scanner.open);
    NSP_SORT(cuts, compare_cuts);
}

#define DROPPED SIZE_MAX

struct draft {
    const char *name;
    size_t *cut_ends; /* By byte: 0 if it is kept, else DROPPED or the end of its ellipsis. */
    size_t length, columns;
};

/* Stepping over what has been cut keeps nested cuts from taking quadratic time. */
static size_t next_piece(const struct draft *draft, size_t at)
{
    return draft->cut_ends[at] ? draft->cut_ends[at] : at + 1;
}

static bool takes_column(const struct draft *draft, size_t at)
{
    return draft->cut_ends[at] || (draft->name[at] & 0xc0) != 0x80;
}

static size_t count_columns(const struct draft *draft, size_t start, size_t end)
{
    size_t columns = 0;
    for (size_t at = start; at < end; at = next_piece(draft, at))
        columns += takes_column(draft, at);
    return columns;
}

static void make_cut(struct draft *draft, size_t start, size_t end)
{
    size_t columns = count_columns(draft, start, end);
    if (columns < 2)
        return;
    size_t at = start;
    while (at < end) {
        size_t next = next_piece(draft, at);
        draft->cut_ends[at] = DROPPED;
        at = next;
    }
    draft->cut_ends[start] = at;
    draft->columns -= columns - 1;
}

/* Where the column numbered `column`, from 0, starts; the end if there is none. */
static size_t find_column(const struct draft *draft, size_t column)
{
    size_t at = 0;
    while (at < draft->length && !(takes_column(draft, at) && !column--))
        at = next_piece(draft, at);
    return at;
}

char *nsp_name_shorten(const char *plain, size_t width)
{
    if (!width)
        return nsp_strdup("");
    size_t length = strlen(plain);
    NSP_AUTO_FREE size_t *cut_ends = nsp_alloc(length, sizeof *cut_ends);
    struct draft draft = {.name = plain, .cut_ends = cut_ends, .length = length};
    draft.columns = count_columns(&draft, 0, length);
    if (draft.columns <= width)
        return nsp_strdup(plain);

    NSP_AUTO_VECTOR struct cuts cuts = {0};
    list_cuts(plain, &cuts);
    for (size_t i = 0; i < cuts.count && draft.columns > width; i++)
        make_cut(&draft, cuts.items[i].start, cuts.items[i].end);
    if (draft.columns > width)
        make_cut(&draft, find_column(&draft, width / 2),
                 find_column(&draft, draft.columns - (width - 1) / 2));

    struct nsp_bytes text = {0};
    for (size_t at = 0; at < length; at = next_piece(&draft, at)) {
        if (cut_ends[at])
            nsp_put_bytes(&text, ELLIPSIS, strlen(ELLIPSIS));
        else
            nsp_put_bytes(&text, plain + at, 1);
    }
    nsp_put_string(&text, "");
    return (char *)text.items;
}
