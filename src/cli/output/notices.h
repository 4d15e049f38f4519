/* What every view says about its trace: what was lost, skipped or estimated. */
#pragma once

#include "cli/view.h"

enum nsp_notice_level {
    NSP_NOTICE_WARNING, /* The figures miss calls or may be wrong: said above them. */
    NSP_NOTICE_REMARK,  /* Said below them. */
};

/* Long lists of notes and reasons are cut short unless the view shows all. */
void nsp_notices_print(const struct nsp_view *view, enum nsp_notice_level level);
