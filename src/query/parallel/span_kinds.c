#include "query/parallel/span_kinds.h"

#include <ctype.h>

static const struct {
    const char *symbol;
    enum nsp_span_part part;
} parts[] = {
    {"MPI_Init", NSP_INITIALISES},    {"MPI_Init_thread", NSP_INITIALISES},
    {"MPI_Finalize", NSP_FINALIZES},  {"omp:parallel", NSP_FORKS_TEAM},
    {"omp:share", NSP_SHARES_REGION}, {"omp:barrier", NSP_BARS_TEAM},
    {"omp:join", NSP_JOINS_TEAM},
};

struct nsp_text nsp_collective_name(const char *symbol)
{
    struct nsp_text name = {""};
    if (!nsp_starts_with(symbol, "MPI_") && !nsp_starts_with(symbol, "mpi:"))
        return name;
    symbol += strlen("MPI_");
    symbol += *symbol == 'I' && !nsp_starts_with(symbol, "Inter");
    size_t length = strlen(symbol);
    length -= length > 2 && !strcmp(symbol + length - 2, "_c") ? 2 : 0;
    for (size_t i = 0; i < NSP_MIN(length, sizeof name.text - 1); i++)
        name.text[i] = (char)tolower((unsigned char)symbol[i]);
    return name;
}

static struct nsp_span_kind kind_of(const struct nsp_trace_function *function)
{
    struct nsp_span_kind kind = {.is_span = nsp_is_span_role(function->role),
                                 .action = nsp_action_of(function)};
    kind.words = kind.action ? (uint8_t)function->signature.parameters.count : 0;
    struct nsp_text name = nsp_collective_name(function->symbol);
    kind.only_waits = !strcmp(name.text, "barrier");
    kind.needs_all = !strcmp(name.text, "allreduce") || !strcmp(name.text, "allgather") ||
                     !strcmp(name.text, "alltoall");
    if (!kind.is_span)
        return kind;
    kind.doing = function->role == NSP_WORKS   ? NSP_COMPUTING
                 : function->role == NSP_WAITS ? NSP_WAITING
                                               : NSP_COMMUNICATING;
    if (function->role == NSP_WAITS && nsp_starts_with(function->symbol, "MPI_") &&
        (strstr(function->symbol, "Test") || strcasestr(function->symbol, "probe")))
        kind.part = NSP_POLLS;
    for (size_t i = 0; i < NSP_LENGTH(parts); i++)
        if (!strcmp(function->symbol, parts[i].symbol))
            kind.part = parts[i].part;
    kind.words = kind.part == NSP_SHARES_REGION ? 1 : kind.words;
    return kind;
}

struct nsp_span_kind *nsp_span_kinds(const struct nsp_catalog *catalog)
{
    struct nsp_span_kind *kinds = nsp_alloc(catalog->functions.count, sizeof *kinds);
    for (size_t i = 0; i < catalog->functions.count; i++)
        kinds[i] = kind_of(&catalog->functions.items[i]);
    return kinds;
}
