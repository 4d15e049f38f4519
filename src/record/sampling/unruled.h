/* Steps out of frames for which unwind rules are missing, or need a register that is. */
#pragma once

#include "record/sampling/native_code.h"

/* Whether signal handlers return there; and the step from such a place. */
bool nsp_is_signal_return(struct nsp_native_code *code, struct nsp_space *space, uint64_t address);
enum nsp_unwound nsp_step_out_of_signal(struct nsp_unwind_cursor *cursor);

/* For code with no rules: by its frame pointer, unless the code shows that it has not set one. */
enum nsp_unwound nsp_step_without_rules(struct nsp_native_code *code, struct nsp_space *space,
                                        struct nsp_unwind_cursor *cursor);

/* Of a blocked thread, only the stack and instruction pointers can be had. If the site's rule needs
 * the frame pointer, this works that out from the function's prologue, and says whether it has. */
bool nsp_recover_frame_pointer(struct nsp_native_code *code, struct nsp_space *space,
                               const struct nsp_native_site *site,
                               struct nsp_unwind_cursor *cursor);
