/* The socket between <nanospan/instrument.h> (process.c) and the recorder that it starts (link.c).
 * The recorder sends packets of one of these letters and a text. The library sends nothing: the end
 * of its side is the request to detach, so a caller that dies makes it too. */
#pragma once

#include "instrument/options.h"

#define NSP_LINK_OPTION "link" /* Of `record`. Its value is the descriptor. */

enum nsp_packet_kind {
    NSP_PACKET_NOTE = 'n',
    NSP_PACKET_STARTED = 's',  /* The process's id. */
    NSP_PACKET_FINISHED = 'f', /* The trace is whole, and the text is empty; or it is an error. */
    NSP_PACKET_STATUS = 'x',   /* The last. */
};

enum {
    NSP_LONGEST_PACKET = 8192
};

/* Records the command or process of `options`, and reports to `link`, not to a user. */
struct nsp_error *nsp_record_linked(struct nsp_options *options, int link);
