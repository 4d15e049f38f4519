/* The page that template.S embeds. */
#pragma once

#include "base/error.h"

/* NULL if this nanospan was built with the page; else why it was not. */
struct nsp_error *nsp_page_check_built(void);
