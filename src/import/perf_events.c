#include "import/perf_events.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "text/text.h"

static bool is_hardware(const struct perf_event_attr *event, uint32_t config)
{
    return event->type == PERF_TYPE_HARDWARE && (uint32_t)event->config == config;
}

static bool is_software(const struct perf_event_attr *event, uint64_t config)
{
    return event->type == PERF_TYPE_SOFTWARE && event->config == config;
}

bool nsp_perf_counts_ns(const struct perf_event_attr *event)
{
    return is_software(event, PERF_COUNT_SW_CPU_CLOCK) ||
           is_software(event, PERF_COUNT_SW_TASK_CLOCK);
}

static bool measures_time(const struct perf_event_attr *event)
{
    return nsp_perf_counts_ns(event) || is_hardware(event, PERF_COUNT_HW_CPU_CYCLES) ||
           is_hardware(event, PERF_COUNT_HW_REF_CPU_CYCLES);
}

bool nsp_perf_is_same_event(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a == b || (a->type == PERF_TYPE_HARDWARE && a->config != b->config &&
                      is_hardware(b, (uint32_t)a->config));
}

static const char *name_of(const struct nsp_perf_file *file, const struct perf_event_attr *event)
{
    size_t index = (size_t)(event - file->events.items);
    if (index < file->event_names.count)
        return file->event_names.items[index];
    return nsp_perf_counts_ns(event) ? "cpu-clock" : measures_time(event) ? "cycles" : "an event";
}

/* "cycles" also names "cycles:u" and "cycles/period=9/". */
static bool answers_to(const char *name, const char *wanted)
{
    return nsp_starts_with(name, wanted) && strchr(":/", name[strlen(wanted)]);
}

struct nsp_error *nsp_perf_choose_event(const struct nsp_perf_file *file, const char *wanted,
                                        const struct perf_event_attr **chosen)
{
    NSP_AUTO_FREE char *names = NULL;
    *chosen = NULL;
    NSP_EACH (event, &file->events) {
        if (!event->sample_period || is_software(event, PERF_COUNT_SW_DUMMY))
            continue;
        nsp_text_append(&names, ", ", "%s", name_of(file, event));
        if (wanted ? !*chosen && answers_to(name_of(file, event), wanted)
                   : !*chosen || (measures_time(event) && !measures_time(*chosen)))
            *chosen = event;
    }
    if (!names)
        return nsp_error_create("it has neither samples nor Intel PT data");
    if (!*chosen)
        return nsp_error_create("it has no event '%s', only %s", wanted, names);
    if (((*chosen)->sample_type & (PERF_SAMPLE_IP | PERF_SAMPLE_TID)) !=
        (PERF_SAMPLE_IP | PERF_SAMPLE_TID))
        return nsp_error_create("its samples have no address, or no thread");
    return NULL;
}

struct nsp_sampling nsp_perf_sampling(const struct nsp_perf_file *file,
                                      const struct perf_event_attr *event)
{
    struct nsp_sampling sampling = {.event = name_of(file, event)};
    if (event->freq && measures_time(event) && event->sample_freq)
        sampling.period_ns = NSP_SECOND_NS / event->sample_freq;
    else if (nsp_perf_counts_ns(event))
        sampling.period_ns = event->sample_period;
    return sampling;
}

bool nsp_perf_is_of_our_kernel(const struct nsp_perf_file *file)
{
    struct utsname system;
    return !uname(&system) && !strcmp(system.release, file->kernel_release);
}
