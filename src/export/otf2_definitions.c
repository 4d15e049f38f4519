#include "export/otf2_writer.h"

#ifdef NSP_HAS_OTF2

#include "analysis/joined/joined.h"
#include "export/labels.h"
#include "text/text.h"

enum {
    MOST_RANKS = 1 << 20,
    MOST_ABSENT_RANKS = 1 << 14, /* Each takes files, though it has no events. */
};

struct definer {
    struct nsp_otf2 *otf2;
    const struct nsp_otf2_library *call;
    OTF2_GlobalDefWriter *writer;
    struct nsp_trace *trace;
    const struct nsp_catalog *catalog;
    struct nsp_map strings;
    OTF2_GroupRef groups;
};

struct nsp_error *nsp_otf2_plan(struct nsp_otf2 *otf2)
{
    const struct nsp_catalog *catalog = otf2->export->trace->whole->catalog;
    otf2->kinds = nsp_span_kinds(catalog);
    otf2->operations = nsp_alloc(catalog->functions.count, sizeof *otf2->operations);
    for (size_t i = 0; i < catalog->functions.count; i++)
        if (otf2->kinds[i].action == NSP_JOINS)
            otf2->operations[i] = nsp_otf2_operation_of(catalog->functions.items[i].symbol);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map first_threads = {0};
    for (size_t i = catalog->threads.count; i-- > 0;) {
        nsp_map_put(&first_threads, catalog->threads.items[i].pid, i + 1);
        NSP_PUSH(&otf2->event_counts, 0);
    }
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map by_rank = {0};
    size_t size = 0;
    NSP_EACH (rank, &catalog->ranks)
        if (nsp_map_get(&first_threads, rank->pid)) {
            nsp_map_put(&by_rank, rank->rank, nsp_map_get(&first_threads, rank->pid));
            size = NSP_MAX(size, NSP_MAX(rank->size, rank->rank + (size_t)1));
        }
    if (size - by_rank.count > MOST_ABSENT_RANKS)
        return nsp_error_create("%s has only %zu of its job's %zu ranks, and OTF2 takes files for "
                                "each: export the whole job, or choose another format",
                                otf2->export->trace->path, by_rank.count, size);
    for (size_t rank = 0; rank < NSP_MIN(size, MOST_RANKS); rank++) {
        uint64_t thread = nsp_map_get(&by_rank, rank);
        NSP_PUSH(&otf2->rank_locations, thread ? thread - 1 : otf2->event_counts.count);
        if (!thread)
            NSP_PUSH(&otf2->event_counts, 0);
    }
    NSP_EACH (communicator, &catalog->communicators)
        if (size && !nsp_map_get(&otf2->communicators, communicator->id))
            nsp_map_put(&otf2->communicators, communicator->id, otf2->communicators.count + 1);
    return NULL;
}

static OTF2_StringRef string(struct definer *definer, const char *text)
{
    uint64_t key = nsp_map_key_of(text);
    if (!nsp_map_get(&definer->strings, key)) {
        NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
        definer->call->GlobalDefWriter_WriteString(
            definer->writer, (OTF2_StringRef)definer->strings.count, harmless);
        nsp_map_put(&definer->strings, key, definer->strings.count + 1);
    }
    return (OTF2_StringRef)nsp_map_get(&definer->strings, key) - 1;
}

/* The root is node 0, and each clock's host follows it. */
static void define_hosts(struct definer *definer)
{
    const struct nsp_joined *joined = nsp_summary_joined(definer->trace->whole);
    OTF2_StringRef machine = string(definer, "machine"), node = string(definer, "node");
    definer->call->GlobalDefWriter_WriteSystemTreeNode(definer->writer, 0, machine, machine,
                                                       OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (uint32_t i = 0; i < (joined ? joined->clocks.count : 1); i++) {
        const char *host = joined ? joined->clocks.items[i].host : definer->catalog->host.name;
        definer->call->GlobalDefWriter_WriteSystemTreeNode(
            definer->writer, i + 1, host && *host ? string(definer, host) : node, node, 0);
    }
}

static void define_process(struct definer *definer, uint64_t number, const char *name, size_t node)
{
    definer->call->GlobalDefWriter_WriteLocationGroup(
        definer->writer, (OTF2_LocationGroupRef)number, string(definer, name),
        OTF2_LOCATION_GROUP_TYPE_PROCESS, (OTF2_SystemTreeNodeRef)node,
        OTF2_UNDEFINED_LOCATION_GROUP);
}

static void define_locations(struct definer *definer)
{
    const struct nsp_otf2 *otf2 = definer->otf2;
    const struct nsp_joined *joined = nsp_summary_joined(definer->trace->whole);
    NSP_CLEANUP(nsp_map_free_values) struct nsp_map names = nsp_process_names(definer->trace);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map processes = {0};
    size_t count = definer->catalog->threads.count;
    for (size_t i = 0; i < count; i++) {
        const struct nsp_trace_thread *thread = &definer->catalog->threads.items[i];
        if (!nsp_map_get(&processes, thread->pid)) {
            define_process(definer, processes.count, nsp_map_get_pointer(&names, thread->pid),
                           1 + (joined ? joined->parts.items[thread->part].clock : 0));
            nsp_map_put(&processes, thread->pid, processes.count + 1);
        }
        definer->call->GlobalDefWriter_WriteLocation(
            definer->writer, i, string(definer, thread->name),
            thread->tid < NSP_FIRST_DEVICE_TID ? OTF2_LOCATION_TYPE_CPU_THREAD
                                               : OTF2_LOCATION_TYPE_ACCELERATOR_STREAM,
            otf2->event_counts.items[i],
            (OTF2_LocationGroupRef)nsp_map_get(&processes, thread->pid) - 1);
    }
    for (size_t rank = 0; rank < otf2->rank_locations.count; rank++) {
        uint64_t location = otf2->rank_locations.items[rank];
        if (location < count)
            continue;
        NSP_AUTO_FREE char *name = nsp_format("rank %zu (missing)", rank);
        OTF2_LocationGroupRef process = (OTF2_LocationGroupRef)(processes.count + location - count);
        define_process(definer, process, name, 0);
        definer->call->GlobalDefWriter_WriteLocation(definer->writer, location,
                                                     string(definer, name),
                                                     OTF2_LOCATION_TYPE_CPU_THREAD, 0, process);
    }
}

static OTF2_RegionRole role_of_collective(OTF2_CollectiveOp operation)
{
    switch (operation) {
    case OTF2_COLLECTIVE_OP_BARRIER:
        return OTF2_REGION_ROLE_BARRIER;
    case OTF2_COLLECTIVE_OP_BCAST:
    case OTF2_COLLECTIVE_OP_SCATTER:
    case OTF2_COLLECTIVE_OP_SCATTERV:
        return OTF2_REGION_ROLE_COLL_ONE2ALL;
    case OTF2_COLLECTIVE_OP_GATHER:
    case OTF2_COLLECTIVE_OP_GATHERV:
    case OTF2_COLLECTIVE_OP_REDUCE:
        return OTF2_REGION_ROLE_COLL_ALL2ONE;
    case OTF2_COLLECTIVE_OP_SCAN:
    case OTF2_COLLECTIVE_OP_EXSCAN:
    case OTF2_COLLECTIVE_OP_CREATE_HANDLE:
    case OTF2_COLLECTIVE_OP_DESTROY_HANDLE:
        return OTF2_REGION_ROLE_COLL_OTHER;
    case NSP_OTF2_FILE_ACCESS:
        return OTF2_REGION_ROLE_FILE_IO;
    default:
        return OTF2_REGION_ROLE_COLL_ALL2ALL;
    }
}

static OTF2_RegionRole role_of(const struct definer *definer, uint32_t number)
{
    const struct nsp_trace_function *function = &definer->catalog->functions.items[number];
    const struct nsp_span_kind *kind = &definer->otf2->kinds[number];
    if (nsp_is_probe(function))
        return OTF2_REGION_ROLE_ARTIFICIAL;
    if (kind->action)
        return kind->action == NSP_JOINS ? role_of_collective(definer->otf2->operations[number])
                                         : OTF2_REGION_ROLE_POINT2POINT;
    return function->role == NSP_IS_LOOP     ? OTF2_REGION_ROLE_LOOP
           : kind->part == NSP_SHARES_REGION ? OTF2_REGION_ROLE_PARALLEL
           : kind->part == NSP_BARS_TEAM     ? OTF2_REGION_ROLE_BARRIER
           : kind->part == NSP_JOINS_TEAM    ? OTF2_REGION_ROLE_IMPLICIT_BARRIER
                                             : OTF2_REGION_ROLE_FUNCTION;
}

static void define_region(struct definer *definer, uint32_t number)
{
    const struct nsp_trace_function *function = &definer->catalog->functions.items[number];
    OTF2_Paradigm paradigm = !nsp_is_span_role(function->role)           ? OTF2_PARADIGM_COMPILER
                             : nsp_starts_with(function->symbol, "MPI_") ? OTF2_PARADIGM_MPI
                             : nsp_starts_with(function->symbol, "omp:") ? OTF2_PARADIGM_OPENMP
                                                                         : OTF2_PARADIGM_CUDA;
    OTF2_StringRef name = string(definer, nsp_trace_name(definer->trace, number));
    OTF2_StringRef symbol = string(definer, function->symbol);
    OTF2_StringRef module =
        string(definer, nsp_trace_module_name(definer->trace, function->module));
    OTF2_StringRef file = *function->file ? string(definer, function->file) : OTF2_UNDEFINED_STRING;
    definer->call->GlobalDefWriter_WriteRegion(definer->writer, number, name, symbol, module,
                                               role_of(definer, number), paradigm,
                                               OTF2_REGION_FLAG_NONE, file, function->line, 0);
}

/* Events name their peers by world rank, which a flag of each group tells. */
static OTF2_GroupRef define_group(struct definer *definer, OTF2_GroupType type,
                                  const uint64_t *members, size_t count)
{
    definer->call->GlobalDefWriter_WriteGroup(
        definer->writer, definer->groups, string(definer, ""), type, OTF2_PARADIGM_MPI,
        type == OTF2_GROUP_TYPE_COMM_GROUP ? OTF2_GROUP_FLAG_GLOBAL_MEMBERS : OTF2_GROUP_FLAG_NONE,
        (uint32_t)count, members);
    return definer->groups++;
}

struct member {
    uint64_t comm, side, rank, world_rank;
    uint64_t id;
};

static int by_place(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->comm != b->comm)
        return NSP_COMPARE(a->comm, b->comm);
    return a->side != b->side ? NSP_COMPARE(a->side, b->side) : NSP_COMPARE(a->rank, b->rank);
}

static void define_communicator(struct definer *definer, const struct member *first,
                                const struct member *end)
{
    OTF2_GroupRef groups[2] = {0};
    for (uint64_t side = 0; side <= (first->side > 0); side++) {
        NSP_AUTO_VECTOR struct NSP_VECTOR(uint64_t) ranks = {0};
        for (const struct member *member = first; first->id && member < end; member++)
            if ((member->side == 2) == side)
                NSP_PUSH(&ranks, member->world_rank);
        while (!first->id && ranks.count < definer->otf2->rank_locations.count)
            NSP_PUSH(&ranks, ranks.count);
        groups[side] = define_group(definer, OTF2_GROUP_TYPE_COMM_GROUP, ranks.items, ranks.count);
    }
    NSP_AUTO_FREE char *id = nsp_format("%lu", first->id);
    OTF2_StringRef name = string(definer, first->id ? id : "MPI_COMM_WORLD");
    if (first->side)
        definer->call->GlobalDefWriter_WriteInterComm(definer->writer, (OTF2_CommRef)first->comm,
                                                      name, groups[0], groups[1],
                                                      OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
    else
        definer->call->GlobalDefWriter_WriteComm(definer->writer, (OTF2_CommRef)first->comm, name,
                                                 groups[0], OTF2_UNDEFINED_COMM,
                                                 OTF2_COMM_FLAG_NONE);
}

static void define_communicators(struct definer *definer)
{
    const struct nsp_otf2 *otf2 = definer->otf2;
    if (!otf2->rank_locations.count)
        return;
    define_group(definer, OTF2_GROUP_TYPE_COMM_LOCATIONS, otf2->rank_locations.items,
                 otf2->rank_locations.count);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map ranks = {0};
    NSP_EACH (rank, &definer->catalog->ranks)
        nsp_map_put(&ranks, rank->pid, rank->rank + UINT64_C(1));
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct member) members = {0};
    NSP_EACH (own, &definer->catalog->communicators)
        NSP_PUSH(&members, {nsp_map_get(&otf2->communicators, own->id) - 1, own->side, own->rank,
                            NSP_MAX(nsp_map_get(&ranks, own->pid), 1) - 1, own->id});
    NSP_SORT(&members, by_place);
    for (size_t first = 0, end = 1; first < members.count; end++)
        if (end == members.count || members.items[end].comm != members.items[first].comm) {
            define_communicator(definer, &members.items[first], &members.items[end]);
            first = end;
        }
}

void nsp_otf2_write_definitions(struct nsp_otf2 *otf2)
{
    /* Readers want a file of local definitions for each location, though it is empty. */
    otf2->call.Archive_OpenDefFiles(otf2->archive);
    for (size_t i = 0; i < otf2->event_counts.count && !otf2->failure; i++)
        otf2->call.Archive_CloseDefWriter(otf2->archive,
                                          otf2->call.Archive_GetDefWriter(otf2->archive, i));
    otf2->call.Archive_CloseDefFiles(otf2->archive);

    struct nsp_trace *trace = otf2->export->trace;
    struct definer definer = {.otf2 = otf2,
                              .call = &otf2->call,
                              .writer = otf2->call.Archive_GetGlobalDefWriter(otf2->archive),
                              .trace = trace,
                              .catalog = trace->whole->catalog};
    if (otf2->failure)
        return;
    otf2->call.GlobalDefWriter_WriteClockProperties(definer.writer, 1000000000, 0,
                                                    nsp_trace_end_ns(trace) + 1,
                                                    (uint64_t)definer.catalog->start_unix_ns);
    define_hosts(&definer);
    define_locations(&definer);
    for (uint32_t i = 0; i < definer.catalog->functions.count; i++)
        define_region(&definer, i);
    define_communicators(&definer);
    nsp_map_deinit(&definer.strings);
}

#endif
