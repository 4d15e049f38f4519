#include "query/transactions/txn_data.h"

#include <ctype.h>
#include <math.h>

#include "text/names.h"
#include "text/text.h"
#include "text/units.h"

enum {
    RESULT = UINT8_MAX, /* Other places are parameters, from 1. */
    MOST_LISTED = 12,
};

/* The `size` of `request->size` or `a.b.size`. NULL for any other expression. */
static const char *last_member(const char *expression)
{
    const char *member = NULL;
    for (const char *at = expression; *at; at++) {
        at += nsp_starts_with(at, "->");
        if (*at == '.' || (*at == '>' && at > expression && at[-1] == '-'))
            member = at + 1;
        else if (!isalnum((unsigned char)*at) && !strchr("_[]", *at))
            return NULL;
    }
    return member;
}

/* 0 unless just one parameter ends in that member. */
static uint8_t place_of_member(const struct nsp_signature *signature, const char *name,
                               const char *after_site)
{
    size_t place = 0, matches = 0;
    for (size_t i = 0; i < NSP_MIN(signature->parameters.count, NSP_MOST_PARAMETERS); i++) {
        const char *member = last_member(signature->parameters.items[i].name);
        if (member && !strcmp(member, after_site ? after_site : name) && !matches++)
            place = i + 1;
    }
    return matches == 1 ? (uint8_t)place : 0;
}

/* `after_site` is what follows the site's name and a dot, or NULL if `name` does not start so. */
static uint8_t place_in(const struct nsp_signature *signature, const char *name,
                        const char *after_site)
{
    for (size_t i = 0; i < NSP_MIN(signature->parameters.count, NSP_MOST_PARAMETERS); i++) {
        const char *own = signature->parameters.items[i].name;
        NSP_AUTO_FREE char *number = nsp_format("%zu", i + 1);
        if (!strcmp(own, after_site ? after_site : name) ||
            (after_site && !strcmp(number, after_site)))
            return (uint8_t)(i + 1);
    }
    return signature->results.count && !strcmp(after_site ? after_site : name, "return") ? RESULT
                                                                                         : 0;
}

static bool has_data(const struct nsp_trace *trace, const struct nsp_txn_sites *sites,
                     uint32_t function)
{
    return nsp_is_probe(&trace->whole->catalog->functions.items[function]) ||
           sites->by_function[function].actions;
}

struct nsp_strings nsp_txn_data_names(struct nsp_trace *trace, const struct nsp_txn_sites *sites,
                                      size_t most)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    struct nsp_strings names = {0};
    for (uint32_t function = 0; function < catalog->functions.count; function++) {
        const struct nsp_signature *signature = &catalog->functions.items[function].signature;
        size_t count = signature->parameters.count;
        for (size_t i = 0; i < count + signature->results.count && names.count < most &&
                           has_data(trace, sites, function);
             i++) {
            const char *site = nsp_trace_name(trace, function);
            const char *own = i < count ? signature->parameters.items[i].name : "return";
            char *name = *own ? nsp_format("%s.%s", site, own) : nsp_format("%s.%zu", site, i + 1);
            if (nsp_strings_contain(&names, name))
                free(name);
            else
                NSP_PUSH(&names, name);
        }
    }
    return names;
}

/* Returns whether it found any. */
static bool find_places(struct nsp_txn_datum *datum, struct nsp_trace *trace,
                        const struct nsp_txn_sites *sites, const char *name, bool as_member)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    bool found = false;
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        if (!has_data(trace, sites, i))
            continue;
        const char *site = nsp_trace_name(trace, i);
        if (!nsp_starts_with(name, site))
            site += nsp_provider_length(site);
        const char *rest = nsp_starts_with(name, site) ? name + strlen(site) : NULL;
        const char *after_site = rest && *rest == '.' ? rest + 1 : rest && !*rest ? "1" : NULL;
        datum->places[i] = (as_member ? place_of_member : place_in)(
            &catalog->functions.items[i].signature, name, after_site);
        found |= datum->places[i];
    }
    return found;
}

struct nsp_error *nsp_txn_datum_init(struct nsp_txn_datum *datum, struct nsp_trace *trace,
                                     const struct nsp_txn_sites *sites, const char *name)
{
    datum->places = nsp_alloc(trace->whole->catalog->functions.count, sizeof *datum->places);
    if (find_places(datum, trace, sites, name, false) ||
        find_places(datum, trace, sites, name, true))
        return NULL;
    NSP_CLEANUP(nsp_strings_release)
    struct nsp_strings known = nsp_txn_data_names(trace, sites, MOST_LISTED + 1);
    NSP_AUTO_FREE char *list = NULL;
    for (size_t i = 0; i < known.count; i++)
        nsp_text_append(&list, ", ", "%s", i < MOST_LISTED ? known.items[i] : "...");
    return list ? nsp_error_create("%s has no datum '%s'; it has %s", trace->path, name, list)
                : nsp_error_create("%s has no data; they come from NSP_PROBE_DATA, or from record "
                                   "--args for a function's calls",
                                   trace->path);
}

void nsp_txn_datum_deinit(struct nsp_txn_datum *datum)
{
    free(datum->places);
    datum->places = NULL;
}

const struct nsp_value *nsp_txn_datum_value(const struct nsp_txn_datum *datum,
                                            struct nsp_cursor *cursor,
                                            const struct nsp_trace_event *event)
{
    size_t place = datum->places[event->span->function], count = 0;
    if (!place || (place == RESULT) != (event->kind == NSP_LEAVE))
        return NULL;
    if (place == RESULT)
        return nsp_cursor_result(cursor);
    const struct nsp_value *values = nsp_cursor_arguments(cursor, &count);
    return place <= count ? &values[place - 1] : NULL;
}

/* As C writes one, or a count such as 1.5k, or a size such as 4KB. */
static bool parse_number(const char *text, long double *number)
{
    char *end = NULL;
    *number = strtold(text, &end);
    if (end > text && !*end)
        return !isnan(*number);
    const char *digits = text + (*text == '-');
    uint64_t magnitude = 0;
    bool is_size = strpbrk(digits, "bB");
    struct nsp_error *err = (is_size ? nsp_parse_size : nsp_parse_count)(digits, &magnitude);
    nsp_error_destroy(err);
    *number = digits > text ? -(long double)magnitude : (long double)magnitude;
    return !err;
}

struct nsp_error *nsp_txn_condition_parse(const char *text, struct nsp_txn_condition *out)
{
    static const struct {
        const char *sign;
        bool if_less, if_equal, if_greater;
    } relations[] = {{"<=", true, true, false}, {">=", false, true, true},
                     {"!=", true, false, true}, {"==", false, true, false},
                     {"=", false, true, false}, {"<", true, false, false},
                     {">", false, false, true}};
    /* The last, since a name may be an expression such as `order->size`. */
    size_t at = strlen(text);
    while (at && !strchr("<>=", text[at - 1]))
        at--;
    for (size_t i = 0; i < NSP_LENGTH(relations); i++) {
        size_t length = strlen(relations[i].sign);
        if (at <= length || !text[at] || !nsp_starts_with(text + at - length, relations[i].sign))
            continue;
        NSP_AUTO_FREE char *name = nsp_strdup(text);
        const char *operand = name + at + strspn(name + at, " ");
        for (at -= length; at && name[at - 1] == ' ';)
            at--;
        name[at] = '\0';
        long double number = 0;
        bool is_number = parse_number(operand, &number);
        if (!is_number && relations[i].if_less != relations[i].if_greater)
            return nsp_error_create("'%s' is not a number", operand);
        *out = (struct nsp_txn_condition){name,
                                          operand,
                                          relations[i].if_less,
                                          relations[i].if_equal,
                                          relations[i].if_greater,
                                          is_number,
                                          number};
        name = NULL;
        return NULL;
    }
    return nsp_error_create("'%s' is not a condition, such as side=1 or 'size>=100'", text);
}

/* What the parameter's values are, if the condition cannot be about any of them; else NULL. */
static char *find_mismatch(const struct nsp_txn_condition *condition,
                           const struct nsp_parameter *parameter)
{
    const char *text = condition->operand;
    bool fits = condition->is_number || !strcmp(text, "?");
    NSP_AUTO_FREE char *names = NULL;
    switch (parameter->type) {
    case NSP_TYPE_UNKNOWN:
    case NSP_TYPE_AGGREGATE:
        return nsp_strdup("of a type whose values are not recorded");
    case NSP_TYPE_STRING:
        return condition->if_less == condition->if_greater
                   ? NULL
                   : nsp_strdup("a string, which takes only = and !=");
    case NSP_TYPE_POINTER:
        return fits || !strcmp(text, "NULL") ? NULL : nsp_strdup("an address or NULL");
    case NSP_TYPE_BOOL:
        fits |= !strcmp(text, "true") || !strcmp(text, "false");
        return fits ? NULL : nsp_strdup("true or false");
    case NSP_TYPE_CHAR:
        return fits || *text == '\'' ? NULL
                                     : nsp_strdup("a number or a character in single quotes");
    case NSP_TYPE_SIGNED_ENUM:
    case NSP_TYPE_UNSIGNED_ENUM:
        for (size_t i = 0; i < parameter->enumerators.count; i++) {
            const char *name = parameter->enumerators.items[i].name;
            fits |= !strcmp(text, name);
            if (i <= MOST_LISTED)
                nsp_text_append(&names, ", ", "%s", i < MOST_LISTED ? name : "...");
        }
        return fits ? NULL
                    : nsp_format("a number%s%s", names ? " or one of " : "", names ? names : "");
    default:
        fits |= parameter->type == NSP_TYPE_REAL && !strcmp(text + (*text == '-'), "nan");
        return fits ? NULL : nsp_strdup("a number, such as 12, 0x1f, 1.5k or 4KB");
    }
}

struct nsp_error *nsp_txn_condition_fit(struct nsp_txn_condition *condition,
                                        const struct nsp_txn_datum *datum,
                                        const struct nsp_catalog *catalog)
{
    NSP_AUTO_FREE char *mismatch = NULL;
    bool fits = false, all_floats = true;
    for (size_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_signature *signature = &catalog->functions.items[i].signature;
        size_t place = datum->places[i];
        if (!place)
            continue;
        const struct nsp_parameter *parameter =
            place == RESULT ? signature->results.items : &signature->parameters.items[place - 1];
        free(mismatch);
        mismatch = find_mismatch(condition, parameter);
        fits |= !mismatch;
        all_floats &= parameter->type == NSP_TYPE_REAL && parameter->size == sizeof(float);
    }
    if (all_floats)
        condition->number = (float)condition->number;
    return fits ? NULL
                : nsp_error_create("--where cannot compare %s with '%s': it is %s", condition->name,
                                   condition->operand, mismatch);
}

bool nsp_txn_condition_holds(const struct nsp_txn_condition *condition,
                             const struct nsp_value *value)
{
    if (!strcmp(condition->operand, value->text) ||
        (value->string && !strcmp(condition->operand, value->string)))
        return condition->if_equal;
    bool is_signed = value->kind == NSP_VALUE_SIGNED || value->kind == NSP_VALUE_ENUM;
    long double number = value->kind == NSP_VALUE_REAL ? value->real
                         : is_signed                   ? (long double)(int64_t)value->bits
                                                       : (long double)value->bits;
    if (!condition->is_number || value->kind == NSP_VALUE_UNKNOWN ||
        value->kind == NSP_VALUE_STRING || isnan(number))
        return condition->if_less && condition->if_greater;
    long double operand =
        value->kind == NSP_VALUE_REAL ? (double)condition->number : condition->number;
    return number < operand   ? condition->if_less
           : number > operand ? condition->if_greater
                              : condition->if_equal;
}
