/* What every view and export says about its trace: what was lost, skipped or estimated. */
#pragma once

#include <nanospan/trace.h>

#include "base/error.h"
#include "base/vector.h"
#include "text/json.h"

/* Owns the messages. */
struct nsp_notices NSP_VECTOR(struct nsp_notice);

struct nsp_notice_style {
    bool raw;     /* The times that are shown include overhead. */
    bool whole;   /* Long lists of notes and reasons are not cut short. */
    bool unicode; /* Else the project's own words are ASCII. */
};

#define NSP_WARNING true
#define NSP_REMARK false

/* `kind` is borrowed. */
NSP_PRINTF(4, 5)
void nsp_notices_add(struct nsp_notices *notices, const char *kind, bool warning,
                     const char *format, ...);

struct nsp_notices nsp_notices_of(const struct nsp_trace *trace, struct nsp_notice_style style);

/* Writes the member `notices`: [{kind, warning, message}]. */
void nsp_notices_to_json(const struct nsp_notices *notices, struct nsp_json *json);

void nsp_notices_deinit(struct nsp_notices *notices);
