/* Uses <nanospan/instrument.h> on replaced.c, whose path or process id is the second argument. */
#include "signals.h"

#include <fcntl.h>
#include <nanospan/instrument.h>
#include <pthread.h>

static void check(struct nsp_error *err)
{
    if (err)
        fprintf(stderr, "%s\n", nsp_error_message(err));
    REQUIRE(!err);
}

static void print_refusal(struct nsp_error *err)
{
    REQUIRE(err);
    puts(nsp_error_message(err));
    nsp_error_destroy(err);
}

static void list(void)
{
    struct nsp_program *program = NULL;
    pid_t pid = (pid_t)strtol(arguments[2], NULL, 10);
    check(pid ? nsp_program_open_process(pid, NULL, &program)
              : nsp_program_open(arguments[2], NULL, &program));
    const struct nsp_program_function *function = NULL;
    const struct nsp_program_call *site = NULL;
    size_t i = 0;
    for (; (function = nsp_program_function(program, i)); i++) {
        printf("function %s %lx %lu\n", function->symbol, function->address, function->size);
        for (size_t j = 0; (site = nsp_program_call(program, i, j)); j++)
            printf("call %s %lx %s\n", function->name, site->address,
                   site->name ? site->name : "*");
    }
    REQUIRE(!nsp_program_call(program, i, 0));
    nsp_program_close(program);
}

static void on_child(int number)
{
    _exit(number);
}

static void require_no_children(void)
{
    struct sigaction action;
    sigset_t blocked;
    REQUIRE(waitpid(-1, NULL, __WALL | WNOHANG) < 0 && errno == ECHILD);
    REQUIRE(!sigaction(SIGCHLD, NULL, &action) && action.sa_handler == on_child);
    REQUIRE(!sigprocmask(SIG_BLOCK, NULL, &blocked) && sigisemptyset(&blocked));
}

static struct nsp_options *wrapping(void)
{
    on_signal(SIGCHLD, on_child, 0);
    struct nsp_options *options = nsp_options_create();
    check(nsp_options_replace(options, "scale", NULL, "wrapper"));
    check(nsp_options_replace(options, "atoi", "answer", NULL));
    return options;
}

/* The program's standard input and output are pipes of ours. */
static void launch(void)
{
    struct nsp_options *options = wrapping();
    check(nsp_options_trace(options, "*wrapper"));
    check(nsp_options_set(options, "output", "launched.trace"));
    int questions[2], answers[2];
    FILE *report = fdopen(fcntl(1, F_DUPFD_CLOEXEC, 0), "w");
    REQUIRE(!pipe2(questions, O_CLOEXEC) && !pipe2(answers, O_CLOEXEC));
    REQUIRE(dup2(questions[0], 0) == 0 && dup2(answers[1], 1) == 1);
    struct nsp_process *process = NULL;
    check(nsp_process_launch((char *[]){arguments[2], "answer", NULL}, options, &process));
    nsp_options_destroy(options);
    REQUIRE(kill(nsp_process_id(process), 0) == 0);

    FILE *output = fdopen(answers[0], "r");
    char line[64];
    REQUIRE(fgets(line, sizeof line, output));
    for (int round = 0; round < 2; round++) {
        REQUIRE(write(questions[1], "\n", 1) == 1 && fgets(line, sizeof line, output));
        fputs(line, report);
        check(nsp_process_detach(process));
        struct nsp_trace *trace = NULL;
        check(nsp_trace_open("launched.trace", &trace));
        nsp_trace_close(trace);
    }
    int status = 0;
    kill(nsp_process_id(process), SIGTERM);
    check(nsp_process_wait(process, &status));
    fprintf(report, "status %d\n%s\n", status, nsp_process_note(process, 0));
    nsp_process_close(process);
    require_no_children();
    fclose(report);
    fclose(output);
}

static void attach(void)
{
    struct nsp_options *options = wrapping();
    struct nsp_process *process = NULL;
    check(nsp_process_attach((pid_t)strtol(arguments[2], NULL, 10), options, &process));
    nsp_options_destroy(options);
    puts("ready");
    getchar();
    nsp_process_close(process);
    require_no_children();
}

static void print_note(void *context, const char *text, bool is_routine)
{
    fprintf(context, "%s %s\n", is_routine ? "routine" : "note", text);
}

/* Detaches once `wrapper` has been called. */
static bool print_calls(void *context, struct nsp_glimpse *glimpse)
{
    bool *has_started = context;
    if (!*has_started)
        puts("ready");
    *has_started = true;
    for (size_t i = 0; i < glimpse->row_count; i++)
        fprintf(stderr, "called %s\n", glimpse->rows[i]->name);
    return !glimpse->row_count;
}

static void be_the_recorder(void)
{
    struct nsp_options *options = wrapping();
    check(nsp_options_trace(options, "wrapper"));
    nsp_options_listen(options, print_note, stderr);
    pid_t pid = (pid_t)strtol(arguments[2], NULL, 10);
    bool has_started = false;
    int status = 0;
    if (pid)
        check(nsp_options_watch(options, 10000000, print_calls, &has_started));
    check(pid ? nsp_recorder_attach(pid, options)
              : nsp_recorder_launch((char *[]){arguments[2], "ending", NULL}, options, &status));
    nsp_options_destroy(options);
    options = nsp_options_create();
    struct nsp_error *again = nsp_recorder_launch((char *[]){"true", NULL}, options, &(int){0});
    REQUIRE(again && strstr(nsp_error_message(again), "only once"));
    nsp_error_destroy(again);
    nsp_options_destroy(options);
    fprintf(stderr, "status %d\n", status);
}

static void *record_on_a_second_thread(void *options)
{
    print_refusal(nsp_recorder_launch((char *[]){"true", NULL}, options, &(int){0}));
    return NULL;
}

static void mistakes(void)
{
    struct nsp_options *options = wrapping();
    struct nsp_process *process = NULL;
    struct nsp_program *program = NULL;
    char *const command[] = {arguments[2], "ways", NULL};
    print_refusal(nsp_options_set(options, "fnuction", "main"));
    print_refusal(nsp_options_set(options, "function", NULL));
    print_refusal(nsp_options_set(options, "libcalls", "yes"));
    print_refusal(nsp_options_trace(options, "[a"));
    print_refusal(nsp_program_open("missing", NULL, &program));
    print_refusal(nsp_process_launch((char *[]){"./missing", NULL}, options, &process));
    print_refusal(nsp_process_launch((char *[]){NULL}, options, &process));
    print_refusal(nsp_process_attach(0x7fffffff, options, &process));
    check(nsp_options_replace(options, "scale", "by_pointer", "triple"));
    print_refusal(nsp_process_launch(command, options, &process));
    check(nsp_options_replace(options, "scael", NULL, NULL));
    print_refusal(nsp_process_launch(command, options, &process));
    check(nsp_options_set(options, "max-saves", "3"));
    print_refusal(nsp_process_launch(command, options, &process));
    print_refusal(nsp_recorder_attach(0, options));
    print_refusal(nsp_options_watch(options, 0, print_calls, NULL));
    nsp_options_destroy(options);
    options = nsp_options_create();
    nsp_options_listen(options, print_note, stderr);
    print_refusal(nsp_process_launch(command, options, &process));
    print_refusal(nsp_recorder_launch(NULL, options, &(int){0}));
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, record_on_a_second_thread, options));
    pthread_join(thread, NULL);
    REQUIRE(!process && !program);
    nsp_options_destroy(options);
    require_no_children();
}

MAIN(SCENARIO(list), SCENARIO(launch), SCENARIO(attach), SCENARIO(be_the_recorder),
     SCENARIO(mistakes))
