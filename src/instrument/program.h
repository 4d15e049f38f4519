/* The functions of <nanospan/instrument.h>, as `list` sees them too. */
#pragma once

#include "inspect/anatomy.h"
#include "nanospan/instrument.h"

struct nsp_program {
    struct nsp_inspection *inspection;
    /* Private. */
    struct nsp_options *defaults;
    struct NSP_VECTOR(struct nsp_listed_function) functions; /* Filled at the first question. */
    struct nsp_anatomy anatomy;
    struct nsp_strings names;
};
