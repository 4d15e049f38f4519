/* Draws a bar on stderr, from a thread of its own, once some work has taken a second. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/progress.h"

/* A zeroed one is stopped. */
struct nsp_progress_bar {
    struct nsp_progress progress; /* For the work to fill in. */
    pthread_t thread;
    int wake[2];
    bool running;
};

/* Does nothing unless stderr is the terminal of a foreground job. The bar must not move. */
void nsp_progress_bar_start(struct nsp_progress_bar *bar);

/* Erases it. It may be stopped already. */
void nsp_progress_bar_stop(struct nsp_progress_bar *bar);
