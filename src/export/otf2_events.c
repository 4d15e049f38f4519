#include "export/otf2_writer.h"

#ifdef NSP_HAS_OTF2

#include "query/cursor.h"

/* A collective, which OTF2 describes where it ends. */
struct joined {
    OTF2_CollectiveOp operation;
    OTF2_CommRef comm;
    uint32_t root;
    uint64_t sent, received;
};

struct writer {
    struct nsp_otf2 *otf2;
    OTF2_EvtWriter *events; /* Of `thread`. */
    uint32_t thread;
    struct nsp_map requests; /* Of collectives, to their struct joined. */
    struct joined blocking;
    uint32_t blocking_depth; /* Plus 1, or 0 if there is none. */
};

OTF2_CollectiveOp nsp_otf2_operation_of(const char *symbol)
{
    static const char *const names[] = {
        [OTF2_COLLECTIVE_OP_BARRIER] = "barrier",
        [OTF2_COLLECTIVE_OP_BCAST] = "bcast",
        [OTF2_COLLECTIVE_OP_GATHER] = "gather",
        [OTF2_COLLECTIVE_OP_GATHERV] = "gatherv",
        [OTF2_COLLECTIVE_OP_SCATTER] = "scatter",
        [OTF2_COLLECTIVE_OP_SCATTERV] = "scatterv",
        [OTF2_COLLECTIVE_OP_ALLGATHER] = "allgather",
        [OTF2_COLLECTIVE_OP_ALLGATHERV] = "allgatherv",
        [OTF2_COLLECTIVE_OP_ALLTOALL] = "alltoall",
        [OTF2_COLLECTIVE_OP_ALLTOALLV] = "alltoallv",
        [OTF2_COLLECTIVE_OP_ALLTOALLW] = "alltoallw",
        [OTF2_COLLECTIVE_OP_ALLREDUCE] = "allreduce",
        [OTF2_COLLECTIVE_OP_REDUCE] = "reduce",
        [OTF2_COLLECTIVE_OP_REDUCE_SCATTER] = "reduce_scatter",
        [OTF2_COLLECTIVE_OP_SCAN] = "scan",
        [OTF2_COLLECTIVE_OP_EXSCAN] = "exscan",
        [OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK] = "reduce_scatter_block",
    };
    struct nsp_text name = nsp_collective_name(symbol);
    size_t skipped = nsp_starts_with(name.text, "neighbor_") ? strlen("neighbor_") : 0;
    for (size_t i = 0; i < NSP_LENGTH(names); i++)
        if (!strcmp(name.text + skipped, names[i]))
            return (OTF2_CollectiveOp)i;
    if (!strcmp(name.text, "win_fence"))
        return OTF2_COLLECTIVE_OP_BARRIER;
    if (!strcmp(name.text, "win_free") || !strcmp(name.text, "file_close"))
        return OTF2_COLLECTIVE_OP_DESTROY_HANDLE;
    return nsp_starts_with(name.text, "file_") && strcmp(name.text, "file_open") != 0
               ? NSP_OTF2_FILE_ACCESS
               : OTF2_COLLECTIVE_OP_CREATE_HANDLE;
}

static uint64_t request_key(const struct writer *writer, uint64_t request)
{
    uint32_t pid = writer->otf2->export->trace->whole->threads.items[writer->thread].pid;
    return nsp_map_key_with(nsp_map_key_with(1, pid), request);
}

static void join(struct writer *writer, const struct nsp_trace_event *event, OTF2_CommRef comm,
                 const uint64_t *words)
{
    const struct nsp_otf2 *otf2 = writer->otf2;
    struct joined joined = {otf2->operations[event->span->function], comm,
                            words[0] < otf2->rank_locations.count ? (uint32_t)words[0]
                                                                  : OTF2_COLLECTIVE_ROOT_NONE,
                            words[1], words[2]};
    if (joined.operation == NSP_OTF2_FILE_ACCESS)
        return;
    if (words[4]) {
        otf2->call.EvtWriter_NonBlockingCollectiveRequest(writer->events, NULL, event->time_ns,
                                                          words[4]);
        uint64_t key = request_key(writer, words[4]);
        free(nsp_map_get_pointer(&writer->requests, key));
        nsp_map_put(&writer->requests, key, (uintptr_t)nsp_duplicate(&joined, sizeof joined));
    } else {
        otf2->call.EvtWriter_MpiCollectiveBegin(writer->events, NULL, event->time_ns);
        writer->blocking = joined;
        writer->blocking_depth = event->depth + 1;
    }
}

static void complete(struct writer *writer, uint64_t time_ns, uint64_t request)
{
    const struct nsp_otf2_library *call = &writer->otf2->call;
    uint64_t key = request_key(writer, request);
    NSP_AUTO_FREE struct joined *joined = nsp_map_get_pointer(&writer->requests, key);
    if (!joined) {
        call->EvtWriter_MpiIsendComplete(writer->events, NULL, time_ns, request);
        return;
    }
    nsp_map_remove(&writer->requests, key);
    call->EvtWriter_NonBlockingCollectiveComplete(writer->events, NULL, time_ns, joined->operation,
                                                  joined->comm, joined->root, joined->sent,
                                                  joined->received, request);
}

static void write_message(const struct writer *writer, bool sends, uint64_t time_ns,
                          OTF2_CommRef comm, const uint64_t *words)
{
    const struct nsp_otf2_library *call = &writer->otf2->call;
    uint32_t peer = (uint32_t)words[0], tag = (uint32_t)words[1];
    if (words[0] >= writer->otf2->rank_locations.count)
        return;
    if (words[4])
        (sends ? call->EvtWriter_MpiIsend : call->EvtWriter_MpiIrecv)(
            writer->events, NULL, time_ns, peer, comm, tag, words[2], words[4]);
    else
        (sends ? call->EvtWriter_MpiSend : call->EvtWriter_MpiRecv)(writer->events, NULL, time_ns,
                                                                    peer, comm, tag, words[2]);
}

static void write_action(struct writer *writer, const struct nsp_trace_event *event,
                         const struct nsp_cursor *cursor)
{
    const struct nsp_otf2 *otf2 = writer->otf2;
    const struct nsp_span_kind *kind = &otf2->kinds[event->span->function];
    size_t count = 0;
    const uint64_t *words = nsp_cursor_words(cursor, &count);
    if (count < kind->words || event->span->flags & NSP_SPAN_BEGAN_EARLIER)
        return;
    if (kind->action == NSP_COMPLETES) {
        complete(writer, event->time_ns, words[0]);
    } else if (kind->action == NSP_CANCELS) {
        if (words[0])
            otf2->call.EvtWriter_MpiRequestCancelled(writer->events, NULL, event->time_ns,
                                                     words[0]);
    } else if (kind->action == NSP_POSTS) {
        if (words[3] && (int64_t)words[0] != NSP_NOBODY)
            otf2->call.EvtWriter_MpiIrecvRequest(writer->events, NULL, event->time_ns, words[3]);
    } else {
        OTF2_CommRef comm = (OTF2_CommRef)nsp_map_get(&otf2->communicators, words[3]);
        if (comm && kind->action == NSP_JOINS)
            join(writer, event, comm - 1, words);
        else if (comm)
            write_message(writer, kind->action == NSP_SENDS, event->time_ns, comm - 1, words);
    }
}

static void write_event(struct writer *writer, const struct nsp_trace_event *event,
                        const struct nsp_cursor *cursor)
{
    const struct nsp_otf2_library *call = &writer->otf2->call;
    uint32_t function = event->span->function;
    bool acts = writer->otf2->kinds[function].action;
    bool is_region = !acts || event->kind != NSP_PROBE_HIT;
    if (event->kind != NSP_LEAVE && is_region)
        call->EvtWriter_Enter(writer->events, NULL, event->time_ns, function);
    if (event->kind != NSP_LEAVE && acts)
        write_action(writer, event, cursor);
    if (event->kind == NSP_LEAVE && writer->blocking_depth == event->depth + 1) {
        const struct joined *joined = &writer->blocking;
        call->EvtWriter_MpiCollectiveEnd(writer->events, NULL, event->time_ns, joined->operation,
                                         joined->comm, joined->root, joined->sent,
                                         joined->received);
        writer->blocking_depth = 0;
    }
    if (event->kind != NSP_ENTER && is_region)
        call->EvtWriter_Leave(writer->events, NULL, event->time_ns, function);
}

/* One location at a time, so that few files are open and little is buffered. */
struct nsp_error *nsp_otf2_write_events(struct nsp_otf2 *otf2)
{
    NSP_CLEANUP(nsp_cursor_close_slot) struct nsp_cursor *cursor = NULL;
    NSP_TRY(nsp_cursor_open(otf2->export->trace, NULL, NSP_BY_THREAD, &cursor));
    struct writer writer = {.otf2 = otf2};
    const struct nsp_trace_event *event = nsp_cursor_next(cursor);
    otf2->call.Archive_OpenEvtFiles(otf2->archive);
    for (; writer.thread < otf2->event_counts.count && !otf2->failure; writer.thread++) {
        writer.events = otf2->call.Archive_GetEvtWriter(otf2->archive, writer.thread);
        for (; event && event->thread == writer.thread && !otf2->failure;
             event = nsp_cursor_next(cursor))
            if (event->span)
                write_event(&writer, event, cursor);
        if (otf2->failure)
            break;
        otf2->call.EvtWriter_GetNumberOfEvents(writer.events,
                                               &otf2->event_counts.items[writer.thread]);
        otf2->call.Archive_CloseEvtWriter(otf2->archive, writer.events);
    }
    if (!otf2->failure)
        otf2->call.Archive_CloseEvtFiles(otf2->archive);
    nsp_map_free_values(&writer.requests);
    return NULL;
}

#endif
