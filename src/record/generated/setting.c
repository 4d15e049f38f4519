#include "record/generated/setting.h"

#include "analysis/recording/recording.h"
#include "record/sampling/sample_event.h"

#define SHORTEST_RATE_NS 1000000

/* The best of a few tries, since we may be preempted between the two clocks. */
static void read_both_clocks(struct nsp_jit_clock *clock)
{
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = __builtin_ia32_rdtsc(), ns = nsp_sample_clock();
        uint64_t took = __builtin_ia32_rdtsc() - before;
        if (took < least)
            *clock = (struct nsp_jit_clock){true, .ticks = before + took / 2, .ns = ns};
        least = NSP_MIN(least, took);
    }
}

void nsp_jit_setting_start_clocks(struct nsp_jit_setting *setting)
{
    if (!setting->first_clock.ticks)
        read_both_clocks(&setting->first_clock);
}

/* Records are converted soon after they are written, so an error in the rate has little to act on.
 */
void nsp_jit_setting_read_clocks(struct nsp_jit_setting *setting)
{
    const struct nsp_jit_clock *first = &setting->first_clock;
    struct nsp_jit_clock *now = &setting->clock;
    nsp_jit_setting_start_clocks(setting);
    do
        read_both_clocks(now);
    while (now->ns - first->ns < SHORTEST_RATE_NS);
    now->ns_per_tick = (double)(now->ns - first->ns) / (double)(now->ticks - first->ticks);
}

void nsp_jit_setting_warn(const struct nsp_jit_setting *setting, const char *path,
                          const char *verdict, const char *reason)
{
    NSP_AUTO_FREE char *text =
        nsp_format("generated code may %s, because of %s: %s", verdict, path, reason);
    NSP_AUTO_FREE char *sentence = nsp_format("G%s.", text + 1);
    if (setting->warnings)
        NSP_PUSH(setting->warnings, nsp_strdup(text));
    if (setting->recording)
        nsp_recording_add_warning(setting->recording, sentence);
    if (setting->recording && setting->tell)
        setting->tell(text);
}
