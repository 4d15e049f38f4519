#include "export/extrae_types.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/bytes.h"
#include "text/text.h"
#include "trace/extrae_note.h"

/* Of a type, or of one of its values. */
struct name {
    uint64_t type, value;
    bool is_of_value;
    size_t order;
    char *text;
};

struct names NSP_VECTOR(struct name);

/* Each of these moves `*at` past what it has read. */

static bool take_words(const char **at, const char *words)
{
    bool found = nsp_starts_with(*at, words);
    *at += found ? strlen(words) : 0;
    return found;
}

static bool take_number(const char **at, uint64_t *number)
{
    if (!isdigit((uint8_t) * *at))
        return false;
    *number = strtoull(*at, (char **)at, 10);
    return true;
}

static bool take_name(const char **at, struct name name, struct names *names)
{
    if (!take_words(at, "'"))
        return false;
    NSP_AUTO_VECTOR struct nsp_bytes text = {0};
    while (**at && (!take_words(at, "'") || **at == '\''))
        nsp_put_bytes(&text, (*at)++, 1);
    nsp_put_string(&text, "");
    name.text = nsp_text_harmless((const char *)text.items, true);
    name.order = names->count;
    NSP_PUSH(names, name);
    return true;
}

static void read_note(const char *note, struct names *names)
{
    const char *at = strstr(note, NSP_EXTRAE_TYPE); /* Some ranks' names may come first. */
    struct name name = {0};
    bool goes_on = at && take_words(&at, NSP_EXTRAE_TYPE) && take_number(&at, &name.type) &&
                   take_words(&at, NSP_EXTRAE_NAME) && take_name(&at, name, names) &&
                   take_words(&at, NSP_EXTRAE_FIRST_VALUE);
    name.is_of_value = true;
    while (goes_on)
        goes_on = take_number(&at, &name.value) && take_words(&at, " ") &&
                  take_name(&at, name, names) && take_words(&at, NSP_EXTRAE_NEXT_VALUE);
}

static int compare_subjects(const struct name *a, const struct name *b)
{
    if (a->type != b->type)
        return NSP_COMPARE(a->type, b->type);
    return a->is_of_value != b->is_of_value ? a->is_of_value - b->is_of_value
                                            : NSP_COMPARE(a->value, b->value);
}

static int by_subject_and_order(const void *left, const void *right)
{
    const struct name *a = left, *b = right;
    int order = compare_subjects(a, b);
    return order ? order : NSP_COMPARE(a->order, b->order);
}

void nsp_extrae_types_write(const struct nsp_strings *notes, FILE *stream)
{
    NSP_AUTO_VECTOR struct names names = {0};
    NSP_EACH (note, notes)
        read_note(*note, &names);
    NSP_SORT(&names, by_subject_and_order);
    const struct name *before = NULL;
    NSP_EACH (name, &names) {
        bool is_new = !before || compare_subjects(before, name);
        if (is_new && !name->is_of_value)
            fprintf(stream, "\n\nEVENT_TYPE\n0    %" PRIu64 "    %s\n", name->type, name->text);
        else if (is_new)
            fprintf(stream, "%s%" PRIu64 "    %s\n",
                    before && before->is_of_value ? "" : "VALUES\n", name->value, name->text);
        free(name->text);
        before = name;
    }
}
