/* Compilers make a function of the body of each OpenMP region and task, and hand it to the runtime.
 */
#pragma once

#include "binary/functions.h"

/* Gives each such body a best name after its parent function: `solve:omp_line_42`, or if there is
 * no line, `solve:omp_2` for the second. gcc's own names say as much as that, and then stay best.
 */
void nsp_outlined_name(struct nsp_functions *functions);
