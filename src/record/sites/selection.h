/* Decides from the user's globs which files and functions to trace, and what to keep of them. It
 * marks the globs of the session's options as they match. */
#pragma once

#include "patch/plan.h"
#include "record/session.h"

enum {
    NSP_MOST_MENTIONS = 8 /* Of one option's globs, in notes. A list may have thousands. */
};

/* The options whose globs name functions. */
struct nsp_naming {
    struct nsp_naming_option {
        const char *name;
        struct nsp_globs *globs;
    } items[8];
    size_t count;
    bool any, typed;
};

struct nsp_naming nsp_naming_of(struct nsp_record_options *options);

/* `invoked` is the path given to exec, which may be a link or a script. */
bool nsp_select_executable(struct nsp_session *session, const char *path, const char *invoked);
bool nsp_select_library(struct nsp_session *session, const char *path);

struct nsp_choice {
    enum nsp_treatment treatment;
    bool values; /* Its arguments and result are wanted. */
};

/* Fills in a choice for each function. Says where a named one has been inlined. */
void nsp_select_functions(struct nsp_session *session, const struct nsp_functions *functions,
                          const struct nsp_flow_map *flow, struct nsp_choice *choices);

/* Names the functions other than `except` that it was inlined into, for the caller to free; NULL if
 * there are none. */
char *nsp_list_inlining_hosts(struct nsp_debug_info *info, const char *glob, const char *except);

/* For the calls into a library's function. */
struct nsp_choice nsp_select_library_call(struct nsp_session *session, const char *symbol);

/* Whether an adapter's span is to be recorded, which only -x prevents. */
bool nsp_select_span(struct nsp_session *session, const char *name);

/* Tells the recording whether its function `number` is one of --under, --trigger or --txn. Needs
 * the lock.
 */
void nsp_selection_announce(struct nsp_session *session, const char *symbol, uint32_t number);

/* Says which globs have matched nothing in the whole recording, and what comes near them. */
void nsp_selection_finish(struct nsp_session *session);

/* The least time of the triggers that match any of `spellings`, or UINT64_MAX. */
uint64_t nsp_trigger_limit(const struct nsp_record_options *options,
                           const struct nsp_strings *spellings);
