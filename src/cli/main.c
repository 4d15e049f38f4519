#include <string.h>

#include "cli/command.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
} commands[] = {
    {"record", nsp_command_record, "Run a program, or attach to one, and trace its functions"},
    {"top", nsp_command_top, "Show the calls and latencies of a running process, live"},
    {"report", nsp_command_report, "List the functions of a trace, with their calls and times"},
    {"tree", nsp_command_tree, "Draw the call tree of a trace"},
    {"replay", nsp_command_replay, "List the calls of a trace in the order that they happened"},
    {"dump", nsp_command_dump, "List the instructions that a thread ran"},
    {"annotate", nsp_command_annotate, "Show a function's source and assembly, with counts"},
    {"txn", nsp_command_txn, "Give the latencies of transactions, end to end and by segment"},
    {"explain", nsp_command_explain, "Say why the slow calls or transactions were slow"},
    {"diff", nsp_command_diff, "Compare two traces, and tell real changes from noise"},
    {"export", nsp_command_export, "Convert a trace for Perfetto, pprof, flame graphs and others"},
    {"import", nsp_command_import, "Decode Intel PT from a perf.data file or an LLDB bundle"},
    {"merge", nsp_command_merge, "Make one file of several traces, or of a folder of ranks"},
    {"info", nsp_command_info, "Say how a trace was recorded and what it holds"},
    {"list", nsp_command_list, "List the functions, loops or probes of a program"},
};

static void print_help(FILE *stream)
{
    fputs("Usage: nanospan COMMAND [OPTIONS]\n"
          "\n"
          "Traces every function call of an unmodified program.\n"
          "\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < NSP_LENGTH(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].purpose);
    fputs("\n"
          "Options:\n"
          "  -h, --help     Show this help; each command has its own\n"
          "  -V, --version  Show the version\n"
          "\n"
          "Examples:\n"
          "  nanospan record -- ./program ARGS   Write the trace " NSP_DEFAULT_TRACE "\n"
          "  nanospan report                     See which functions took the time\n"
          "  nanospan tree                       See who called them\n",
          stream);
}

static int run(int argc, char **argv)
{
    for (size_t i = 0; i < NSP_LENGTH(commands); i++)
        if (!strcmp(argv[0], commands[i].name))
            return commands[i].run(argc, argv);
    if (argv[0][0] == '-')
        return nsp_usage_error(NULL, "unknown option '%s'; the command comes first", argv[0]);
    if (strchr(argv[0], '/'))
        return nsp_usage_error(NULL,
                               "unknown command '%s'; to trace it, type: nanospan record -- %s",
                               argv[0], argv[0]);
    return nsp_usage_error(NULL, "unknown command '%s'", argv[0]);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return 2;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts("nanospan " NSP_VERSION);
        return 0;
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 &&
        strcmp(argv[1], "help") != 0)
        return run(argc - 1, argv + 1);
    if (argc > 2)
        return run(2, (char *[]){argv[2], "--help", NULL});
    print_help(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    return nsp_finish_output(dispatch(argc, argv));
}
