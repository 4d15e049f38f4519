/* Where an export of many files goes: NAME.otf2, NAME.def and the folder NAME. They are written
 * aside, and take their places once they are whole. */
#pragma once

#include "export/export.h"

/* `path` is the first of those, or a folder for them. A pipe, a device, or standard output if it is
 * NULL, gets them as a tar file. */
struct nsp_error *nsp_export_archive(const struct nsp_export_format *format,
                                     const struct nsp_export *export, const char *path);
