#include "trace/parallel.h"

#include "trace/catalog.h"

_Static_assert(NSP_SPAN_WORKS == NSP_WORKS && NSP_SPAN_WAITS == NSP_WAITS &&
                   NSP_SPAN_TRANSFERS == NSP_TRANSFERS && NSP_SPAN_MANAGES == NSP_MANAGES,
               "adapters write the roles that traces hold");

static bool has_words(const struct nsp_parameters *parameters, const char *names)
{
    NSP_EACH (parameter, parameters) {
        size_t length = strcspn(names, ",");
        if (parameter->type != NSP_TYPE_SIGNED || parameter->size != sizeof(int64_t) || !length ||
            strlen(parameter->name) != length || !nsp_starts_with(names, parameter->name))
            return false;
        names += length + strspn(names + length, ", ");
    }
    return !*names;
}

enum nsp_action nsp_action_of(const struct nsp_trace_function *function)
{
    static const char *const words[NSP_ACTIONS] = {
        [NSP_SENDS] = NSP_SENDS_WORDS,         [NSP_POSTS] = NSP_POSTS_WORDS,
        [NSP_RECEIVES] = NSP_RECEIVES_WORDS,   [NSP_JOINS] = NSP_JOINS_WORDS,
        [NSP_COMPLETES] = NSP_COMPLETES_WORDS, [NSP_CANCELS] = NSP_CANCELS_WORDS};
    /* A program's own probe may well have a datum of such a name. */
    bool is_adapters = nsp_is_span_role(function->role) ||
                       (nsp_is_probe(function) && nsp_starts_with(function->symbol, "mpi:"));
    for (int action = NSP_SENDS; is_adapters && action < NSP_ACTIONS; action++)
        if (has_words(&function->signature.parameters, words[action]))
            return (enum nsp_action)action;
    return is_adapters && has_words(&function->signature.parameters, NSP_EXCHANGES_WORDS)
               ? NSP_SENDS
               : NSP_NO_ACTION;
}
