/* libipt and Jansson, which are loaded only for an import, so that other commands start no slower.
 */
#pragma once

#include <intel-pt.h>
#include <jansson.h>

#include "base/error.h"
#include "base/library.h"

#define NSP_IPT_FUNCTIONS(each)                                                                    \
    each(pt_, cpu_errata) each(pt_, errstr) each(pt_, qry_alloc_decoder)                           \
        each(pt_, qry_free_decoder) each(pt_, qry_sync_set) each(pt_, qry_cond_branch)             \
            each(pt_, qry_indirect_branch) each(pt_, qry_event) each(pt_, qry_time)

#define NSP_JANSSON_FUNCTIONS(each)                                                                \
    each(json_, loadb) each(json_, delete) each(json_, object_get) each(json_, array_size)         \
        each(json_, array_get) each(json_, string_value) each(json_, integer_value)

struct nsp_ipt {
    NSP_IPT_FUNCTIONS(NSP_LIBRARY_POINTER)
};

struct nsp_jansson {
    NSP_JANSSON_FUNCTIONS(NSP_LIBRARY_POINTER)
};

/* The libraries stay loaded. */
struct nsp_error *nsp_ipt_load(struct nsp_ipt *ipt);
struct nsp_error *nsp_jansson_load(struct nsp_jansson *jansson);
