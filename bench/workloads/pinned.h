/* Makes a program that hashes addresses or the time take the same path on every run, natively and
 * under any tool. Linking this library replaces malloc, time and clock. It is a shared library so
 * that its own calls stay out of traces. */
#pragma once

/* Runs `work` to its end in a thread whose stack and heap are at fixed addresses. Call it once. */
void run_pinned(void (*work)(long), long argument);
