#include "cli/output/progress_bar.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "base/memory.h"

enum {
    DELAY_MS = 1000,
    FRAME_MS = 100,
    CELLS = 24,
};

static void *draw(void *argument)
{
    static const char cells[] = "########################------------------------";
    struct nsp_progress_bar *bar = argument;
    struct pollfd stop = {.fd = bar->wake[0], .events = POLLIN};
    bool drawn = false;
    for (int wait = DELAY_MS; poll(&stop, 1, wait) <= 0; wait = FRAME_MS) {
        uint64_t total = __atomic_load_n(&bar->progress.total, __ATOMIC_RELAXED);
        uint64_t done = __atomic_load_n(&bar->progress.done, __ATOMIC_RELAXED);
        if (!total)
            continue;
        double share = (double)NSP_MIN(done, total) / (double)total;
        dprintf(STDERR_FILENO, "\rnanospan: reading [%.*s] %3d%%", CELLS,
                cells + CELLS - (int)(share * CELLS), (int)(share * 100));
        drawn = true;
    }
    if (drawn)
        dprintf(STDERR_FILENO, "\r\033[K");
    return NULL;
}

void nsp_progress_bar_start(struct nsp_progress_bar *bar)
{
    const char *type = getenv("TERM");
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || (type && !strcmp(type, "dumb")) ||
        pipe2(bar->wake, O_CLOEXEC) != 0)
        return;
    bar->running = !pthread_create(&bar->thread, NULL, draw, bar);
    if (!bar->running) {
        close(bar->wake[0]);
        close(bar->wake[1]);
    }
}

void nsp_progress_bar_stop(struct nsp_progress_bar *bar)
{
    if (!bar->running)
        return;
    close(bar->wake[1]);
    pthread_join(bar->thread, NULL);
    close(bar->wake[0]);
    bar->running = false;
}
