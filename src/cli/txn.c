#include "cli/command.h"

int nsp_command_txn(int argc, char **argv)
{
    (void)argc;
    return nsp_usage_error(NULL, "%s is not built yet", argv[0]);
}
