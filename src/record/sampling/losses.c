#include "record/sampling/losses.h"

/* A pause is over by the next tick, though a thread that has gone to sleep hears of that late. */
#define LONGEST_TICK_NS 10000000

/* The body has a time, the id of the event that was opened, and that of the thread's own. */
static struct nsp_sample_losses read_throttle(struct nsp_loss_reader *reader,
                                              struct nsp_reader body, bool begins)
{
    uint64_t ns = nsp_read_fixed(&body, 8);
    nsp_read_bytes(&body, 8);
    uint64_t event = nsp_read_fixed(&body, 8), since = nsp_map_get(&reader->throttled, event);
    nsp_map_remove(&reader->throttled, event);
    if (begins && ns)
        nsp_map_put(&reader->throttled, event, ns);
    uint64_t lasted = !begins && since && since < ns ? ns - since : 0;
    return (struct nsp_sample_losses){.throttles = begins,
                                      .throttled_ns = NSP_MIN(lasted, LONGEST_TICK_NS)};
}

bool nsp_loss_read(struct nsp_loss_reader *reader, const struct nsp_perf_record *record,
                   struct nsp_sample_losses *losses)
{
    struct nsp_reader body = record->body;
    switch (record->type) {
    case PERF_RECORD_LOST:
        nsp_read_bytes(&body, 8); /* The event's id. */
        *losses = (struct nsp_sample_losses){.lost = nsp_read_fixed(&body, 8)};
        return true;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        *losses = read_throttle(reader, body, record->type == PERF_RECORD_THROTTLE);
        return true;
    default:
        return false;
    }
}
