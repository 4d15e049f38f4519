#include "record/clock.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <math.h>
#include <sys/auxv.h>

#include "base/clock.h"

struct nsp_instant nsp_instant_now(void)
{
    struct nsp_instant best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) { /* An interrupt may spoil one. */
        uint64_t before = __builtin_ia32_rdtsc();
        uint64_t ns = nsp_clock_ns(CLOCK_MONOTONIC_RAW);
        uint64_t after = __builtin_ia32_rdtsc();
        if (after - before < narrowest) {
            narrowest = after - before;
            best = (struct nsp_instant){after, ns};
        }
    }
    return best;
}

struct nsp_error *nsp_tsc_start(struct nsp_tsc *tsc)
{
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid(0x80000001, &unused, &unused, &unused, &features);
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) || !(features >> 27 & 1))
        return nsp_error_create(
            "recording needs the FSGSBASE and RDTSCP instructions: Linux 5.9 or later, on "
            "an Intel CPU from 2012 or an AMD one from 2014, or later");
    unsigned power = 0;
    __get_cpuid(0x80000007, &unused, &unused, &unused, &power);
    *tsc = (struct nsp_tsc){.start = nsp_instant_now(), .clock = {.invariant = power >> 8 & 1}};
    return NULL;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

double nsp_tsc_find_step(const uint64_t *readings, size_t count, double ticks_per_ns)
{
    /* AMD's counter advances every 10 ns, by what need not be a whole number of ticks. */
    double ten_ns = 10 * ticks_per_ns;
    size_t off_grid = 0;
    uint64_t divisor = 0;
    for (size_t i = 1; i < count; i++) {
        uint64_t gap = readings[i] - readings[i - 1];
        off_grid += fabs(remainder((double)gap, ten_ns)) > 1.5;
        divisor = common_divisor(divisor, gap);
    }
    if ((double)divisor < ten_ns / 2 && off_grid < count / 8)
        return ten_ns;
    return fmax(fmax((double)divisor, ticks_per_ns), 1);
}

void nsp_tsc_set_step(struct nsp_tsc *tsc, double ticks_per_ns, double step_ticks)
{
    tsc->ticks_per_ns = ticks_per_ns;
    tsc->half_step = (uint64_t)(step_ticks / 2);
    tsc->steps_per_tick = (uint64_t)(0x1p48 / step_ticks + 0.5);
    tsc->clock.step_ns = step_ticks / ticks_per_ns;
}

/* In ticks for each nanosecond. */
static double rate_between(struct nsp_instant earlier, struct nsp_instant later)
{
    return (double)(later.ticks - earlier.ticks) / (double)(later.ns - earlier.ns);
}

void nsp_tsc_calibrate(struct nsp_tsc *tsc)
{
    enum {
        SHORTEST_NS = 200000
    };
    uint64_t readings[64];
    for (size_t i = 0; i < NSP_LENGTH(readings); i++) {
        readings[i] = __builtin_ia32_rdtsc();
        for (size_t delay = 0; delay < i * 5; delay++)
            __asm__ volatile("");
    }
    struct nsp_instant now;
    do
        now = nsp_instant_now();
    while (now.ns - tsc->start.ns < SHORTEST_NS);
    double ticks_per_ns = rate_between(tsc->start, now);
    nsp_tsc_set_step(tsc, ticks_per_ns,
                     nsp_tsc_find_step(readings, NSP_LENGTH(readings), ticks_per_ns));
}

void nsp_tsc_bridge_init(struct nsp_tsc_bridge *bridge, const struct nsp_tsc *tsc)
{
    *bridge = (struct nsp_tsc_bridge){tsc, tsc->start, tsc->start, tsc->start, tsc->ticks_per_ns};
}

void nsp_tsc_bridge_extend(struct nsp_tsc_bridge *bridge, struct nsp_instant now)
{
    if (now.ns - bridge->next_base.ns >= NSP_SECOND_NS) {
        bridge->base = bridge->next_base;
        bridge->next_base = now;
    }
    bridge->latest = now;
    bridge->ticks_per_ns = rate_between(bridge->base, now);
}
