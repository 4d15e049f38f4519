#include "record/drain/nester_parts.h"
#include "trace/counts.h"

/* `advance` is NULL if it is unknown. */
static void tell(struct nsp_nester *nester, uint32_t place, const uint64_t *advance)
{
    const struct nsp_counters *counters = &nester->nesting->session->options->counters;
    for (uint32_t i = 0; i < counters->count; i++) {
        const struct nsp_counter *counter = &counters->items[i];
        if (counter->kind != NSP_COUNTS_HARDWARE || counter->place != place)
            continue;
        struct nsp_event event =
            advance ? nsp_counter_advance(i, *advance * counter->scale) : nsp_counter_loss(i);
        nsp_nester_emit(nester, NSP_EVENT_COUNTER, event.value, 0);
    }
}

void nsp_nester_take_reading(struct nsp_nester *nester, const struct nsp_rt_record *shared)
{
    struct nsp_rt_record record = *shared;
    struct nsp_readings *last = &nester->readings;
    uint32_t place = record.site % NSP_READING_FAILED;
    if (place >= NSP_RT_COUNTERS)
        return;
    bool failed = record.site & NSP_READING_FAILED;
    /* If the time for which it had no register has grown, it has missed some counts. */
    if (failed || !(last->known >> place & 1) || record.time != last->idle_ns[place]) {
        tell(nester, place, NULL);
        last->known = failed ? last->known & ~(1U << place) : last->known | 1U << place;
        last->idle_ns[place] = record.time;
        last->values[place] = record.frame;
        return;
    }
    uint64_t advance = record.frame - last->values[place];
    if ((int64_t)advance <= 0) /* A signal handler's reading may have overtaken it. */
        return;
    tell(nester, place, &advance);
    last->values[place] = record.frame;
}

void nsp_nester_miss_readings(struct nsp_nester *nester)
{
    for (uint32_t place = 0; nester->calls.count > 1 && place < NSP_RT_COUNTERS; place++)
        tell(nester, place, NULL);
}
