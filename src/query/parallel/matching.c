/* MPI's messages do not overtake one another: on one communicator, from one rank to another and
 * with one tag, the nth send goes to the nth receive that was posted. A wildcard receive takes its
 * place by the source and tag that it turned out to have. */
#include "query/parallel/activity.h"

struct order NSP_VECTOR(uint32_t);

static int by_start(const void *left, const void *right, void *operations)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct nsp_operation *items = operations;
    return items[a].start != items[b].start ? NSP_COMPARE(items[a].start, items[b].start)
                                            : NSP_COMPARE(a, b);
}

/* The operations that count, each process's in the order that it started them. */
static struct order order_operations(const struct nsp_activity *activity)
{
    struct order order = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map users = {0};
    const struct nsp_trace_thread *previous = NULL;
    bool is_shared = false;
    for (uint32_t i = 0; i < activity->operations.count; i++) {
        const struct nsp_operation *operation = &activity->operations.items[i];
        if (operation->start_call != NSP_NONE && !operation->is_cancelled)
            NSP_PUSH(&order, i);
        uint32_t call = NSP_MIN(operation->start_call, operation->end_call);
        if (operation->kind > NSP_COLLECTIVE || nsp_thread_of_call(activity, call) == previous)
            continue;
        previous = nsp_thread_of_call(activity, call);
        is_shared |= nsp_map_get(&users, previous->pid) != 0;
        nsp_map_put(&users, previous->pid, 1);
    }
    if (is_shared && order.count)
        qsort_r(order.items, order.count, sizeof *order.items, by_start,
                activity->operations.items);
    return order;
}

/* 0 if it cannot have a partner. */
static uint64_t channel_of(const struct nsp_activity *activity,
                           const struct nsp_operation *operation)
{
    const struct nsp_trace_thread *thread = nsp_thread_of_call(activity, operation->start_call);
    if (!thread->has_rank || operation->peer < 0)
        return 0;
    uint64_t from = operation->kind == NSP_SEND ? thread->rank : (uint32_t)operation->peer;
    uint64_t to = operation->kind == NSP_SEND ? (uint32_t)operation->peer : thread->rank;
    return nsp_map_key_with(
        nsp_map_key_with(nsp_map_key_with(1, from << 32 | to), (uint64_t)operation->comm),
        (uint64_t)thread->job << 32 | (uint32_t)operation->tag);
}

static void match_messages(struct nsp_activity *activity, const struct order *order)
{
    struct nsp_operation *operations = activity->operations.items;
    struct nsp_message_counts *counts = &activity->messages;
    /* Each channel has a list of its sends, whose links are their indices plus 1. */
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map heads = {0};
    NSP_AUTO_FREE uint32_t *next = nsp_alloc(activity->operations.count, sizeof *next);
    for (size_t i = order->count; i-- > 0;) {
        uint32_t send = order->items[i];
        if (operations[send].kind != NSP_SEND)
            continue;
        uint64_t channel = channel_of(activity, &operations[send]);
        next[send] = (uint32_t)nsp_map_get(&heads, channel);
        nsp_map_put(&heads, channel, send + UINT64_C(1));
    }
    NSP_EACH (index, order) {
        struct nsp_operation *receive = &operations[*index];
        if (receive->kind != NSP_RECEIVE)
            continue;
        uint64_t channel = channel_of(activity, receive);
        uint32_t head = channel ? (uint32_t)nsp_map_get(&heads, channel) : 0;
        if (head && next[head - 1])
            nsp_map_put(&heads, channel, next[head - 1]);
        else if (head)
            nsp_map_remove(&heads, channel);
        /* One that was never seen to end has taken its message all the same. */
        if (!head || receive->end_call == NSP_NONE)
            continue;
        receive->partner = head - 1;
        operations[head - 1].partner = *index;
        counts->matched++;
        counts->bytes += operations[head - 1].bytes;
    }
}

static void count_lone_messages(struct nsp_activity *activity)
{
    NSP_EACH (operation, &activity->operations) {
        bool is_send = operation->kind == NSP_SEND;
        if (operation->partner != NSP_NONE || operation->start_call == NSP_NONE ||
            operation->is_cancelled || operation->peer < 0 ||
            !(is_send || (operation->kind == NSP_RECEIVE && operation->end_call != NSP_NONE)))
            continue;
        ++*(is_send ? &activity->messages.lone_sends : &activity->messages.lone_receives);
        if (!activity->lone_example)
            activity->lone_example =
                nsp_format("rank %u %s rank %d with tag %d",
                           nsp_thread_of_call(activity, operation->start_call)->rank,
                           is_send ? "sent to" : "received from", operation->peer, operation->tag);
    }
}

static uint64_t meeting_key(const struct nsp_activity *activity,
                            const struct nsp_operation *operation, struct nsp_map *turns)
{
    const struct nsp_trace_thread *thread = nsp_thread_of_call(activity, operation->start_call);
    uint64_t place =
        nsp_map_key_with(nsp_map_key_with(operation->kind, (uint64_t)operation->comm), thread->pid);
    if (operation->kind != NSP_COLLECTIVE)
        return nsp_map_key_with(place, (uint32_t)operation->tag);
    uint64_t turn = nsp_map_get(turns, place) + 1;
    nsp_map_put(turns, place, turn);
    return nsp_map_key_with(nsp_map_key_with(thread->job + 1, (uint64_t)operation->comm), turn);
}

struct member {
    uint32_t operation, meeting;
};

static void gather_meetings(struct nsp_activity *activity, const struct order *order)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map turns = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map numbers = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct member) members = {0};
    NSP_EACH (index, order) {
        const struct nsp_operation *operation = &activity->operations.items[*index];
        if (operation->kind < NSP_COLLECTIVE)
            continue;
        uint64_t key = meeting_key(activity, operation, &turns),
                 number = nsp_map_get(&numbers, key);
        if (!number) {
            NSP_PUSH(&activity->meetings, {0});
            nsp_map_put(&numbers, key, number = activity->meetings.count);
        }
        activity->meetings.items[number - 1].count++;
        NSP_PUSH(&members, {*index, (uint32_t)number - 1});
    }
    NSP_RESERVE(&activity->members, members.count);
    NSP_EACH (meeting, &activity->meetings)
        meeting->first = activity->members.count += meeting->count;
    NSP_EACH (member, &members)
        activity->members.items[--activity->meetings.items[member->meeting].first] =
            member->operation;
    NSP_EACH (meeting, &activity->meetings)
        qsort_r(activity->members.items + meeting->first, meeting->count, sizeof(uint32_t),
                by_start, activity->operations.items);
}

/* On an intercommunicator, a collective's result comes from the other group alone. */
static void exempt_intercommunicators(struct nsp_activity *activity)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map ids = {0};
    NSP_EACH (communicator, &activity->trace->whole->catalog->communicators)
        if (communicator->side)
            nsp_map_put(&ids, communicator->id, 1);
    NSP_EACH (operation, &activity->operations)
        if (operation->kind == NSP_COLLECTIVE && nsp_map_get(&ids, (uint64_t)operation->comm))
            operation->holds_all = false;
}

void nsp_activity_match(struct nsp_activity *activity)
{
    NSP_AUTO_VECTOR struct order order = order_operations(activity);
    match_messages(activity, &order);
    count_lone_messages(activity);
    gather_meetings(activity, &order);
    exempt_intercommunicators(activity);
}
