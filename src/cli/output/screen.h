/* Standard output as a view uses it: through a pager if it overflows a terminal, and never mixed
 * with the progress bar. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "cli/output/progress_bar.h"

/* A zeroed one is closed. */
struct nsp_screen {
    FILE *stream;
    struct nsp_progress_bar bar;
    size_t rows, columns;  /* 0 if nothing is to be paged. */
    size_t row, column;    /* Where the text that is held ends. */
    struct nsp_bytes held; /* Until it is known whether all will fit. */
    FILE *pager;
};

/* The screen must not move. */
void nsp_screen_open(struct nsp_screen *screen, bool may_page);

/* Writes what is left, and waits for the pager. */
void nsp_screen_close(struct nsp_screen *screen);
