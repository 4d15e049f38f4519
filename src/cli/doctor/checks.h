/* What `doctor` tries. Each check uses the recorder's own code, and passes on its advice. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

enum nsp_check_verdict {
    NSP_WORKS_HERE,
    NSP_WORKS_IN_PART,
    NSP_FAILS_HERE,
};

struct nsp_finding {
    char name[32];
    char purpose[80];  /* What needs it. */
    bool is_essential; /* Nothing can be recorded without it. */
    enum nsp_check_verdict verdict;
    char detail[4096]; /* What was found; unless it works, also what would allow it. */
};

struct nsp_findings NSP_VECTOR(struct nsp_finding);

/* Makes each check in a child of its own, so that one that is killed has a finding too. */
struct nsp_findings nsp_examine_machine(void);
