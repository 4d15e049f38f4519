/* Signals that are meant for the command, since the recorder stands in its place. It should get
 * each once: by itself if it was sent to the process group, and from us if it was sent to us alone.
 * Nothing in a signal says which, so an idle child stands witness in the group. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* For a launcher that kills a whole process group with no warning. Returns in a child, which leaves
 * the group when it starts the witness, and so lives to finish the trace. This process stays as its
 * stand-in: it passes signals on, and exits as the child does. Comes before any thread. */
void nsp_signals_leave_stand_in(void);

/* Call while this process is still small and has one thread. */
void nsp_signals_start_witness(void);

/* Handles those signals and SIGCHLD, by ringing `bell`, until nsp_signals_release. If `saves`,
 * SIGUSR2 is not passed on, but asks for a window to be saved. */
void nsp_signals_take(uint32_t *bell, bool saves);
void nsp_signals_release(void);

/* Whether SIGUSR2 has asked since the last call. For any thread. */
bool nsp_signals_take_save_request(void);

/* By SIGINT, SIGTERM, SIGHUP or SIGQUIT. */
bool nsp_signals_asked_to_stop(void);

/* The command has been stopped by signal `number`. Under job control, stops us too until both go
 * on. */
void nsp_signals_stop_with(pid_t command, int number);

/* Call now and then with the monotonic time. */
void nsp_signals_forward(pid_t command, uint64_t now_ns);

/* Ends the witness. */
void nsp_signals_stop_forwarding(void);
