/* The records of adapters' probes. An open span is among a nester's calls, one byte below the frame
 * of the function that it lies in, as a loop is: so whatever ends the function ends the span. */
#pragma once

#include "record/drain/nesting.h"

/* For the timed record of a site whose `data` is NSP_SPAN_DATA, once its time has passed. */
void nsp_spans_take(struct nsp_nester *nester, const struct nsp_rt_record *record, uint32_t id,
                    uint64_t frame);

/* Whether the thread's next record may be of an earlier time than its own. */
bool nsp_spans_may_backdate(const struct nsp_nester *nester);

/* For a thread that will have no more records, once its family's have been read: if what it awaits
 * has happened, its wait ends there. */
void nsp_spans_end_wait(struct nsp_nester *nester);

/* Takes the records that begin a span in the innermost call or end that span, and the probes among
 * them, just as nsp_spans_take and take_any would. Returns the first that does not. */
const struct nsp_rt_record *nsp_spans_take_plain(struct nsp_nester *nester,
                                                 const struct nsp_rt_record *first,
                                                 const struct nsp_rt_record *end);
