#include "cli/commands.h"

#include "text/text.h"

const struct nsp_command nsp_commands[] = {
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
    {"html", nsp_command_html, "Write one page that shows a whole trace, to open or to mail"},
    {"export", nsp_command_export, "Convert a trace for Perfetto, pprof, flame graphs and others"},
    {"import", nsp_command_import, "Read perf's samples or Intel PT, or an LLDB bundle"},
    {"merge", nsp_command_merge, "Make one file of several traces, or of a folder of ranks"},
    {"info", nsp_command_info, "Say how a trace was recorded and what it holds"},
    {"list", nsp_command_list, "List the functions, loops or probes of a program"},
    {"doctor", nsp_command_doctor, "Say what this machine allows, and how to allow the rest"},
    {0},
};

const struct nsp_command *nsp_command_find(const char *name)
{
    for (const struct nsp_command *command = nsp_commands; command->name; command++)
        if (!strcmp(command->name, name))
            return command;
    return NULL;
}

char *nsp_commands_help(void)
{
    NSP_AUTO_FREE char *list = NULL;
    for (const struct nsp_command *command = nsp_commands; command->name; command++)
        nsp_text_append(&list, "", "  %-8s  %s\n", command->name, command->purpose);
    return nsp_format("Usage: nanospan COMMAND [OPTIONS]\n"
                      "\n"
                      "Traces every function call of an unmodified program.\n"
                      "\n"
                      "Commands:\n"
                      "%s\n"
                      "Options:\n"
                      "  -h, --help     Show this help; each command has its own\n"
                      "  -V, --version  Show the version\n"
                      "\n"
                      "Examples:\n"
                      "  nanospan record -- ./program ARGS   Write the trace " NSP_DEFAULT_TRACE
                      "\n"
                      "  nanospan report                     See which functions took the time\n"
                      "  nanospan tree                       See who called them\n",
                      list);
}
