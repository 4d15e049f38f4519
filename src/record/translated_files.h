/* --instructions: finds the file that translated code came from, and puts the code into the trace.
 * It also holds nsp_instructions_name_code. */
#pragma once

#include "record/instructions.h"
#include "translate/space.h"

/* Its functions need the session's lock. */
struct nsp_code_sink nsp_translated_files_sink(struct nsp_session *session);

void nsp_translated_files_release(struct nsp_translating *translating);
