/* CSV with a row for each sample. */
#pragma once

#include "export/export.h"

struct nsp_error *nsp_export_sample_csv(const struct nsp_export *export);
