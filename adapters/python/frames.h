/* Gives Python's calls frames on the C stack, as far as that is safe. */
#pragma once

/* Once, with the GIL. */
void nsp_python_frames_start(void);
