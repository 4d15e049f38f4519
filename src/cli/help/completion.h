/* Answers the scripts in completions/, which know no command or option themselves. */
#pragma once

#include <stddef.h>

/* `words` follow the program's name, and the last is the one to complete. The first line printed
 * says what belongs there: `files`, `folders`, `pids`, `command N` for another program's command
 * line that starts at word N (from 0), or `words`. After that come all the candidates, each with a
 * tab and a description. For `--option=`, they are those of the value. */
void nsp_complete(char **words, size_t count);
