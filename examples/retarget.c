/* Runs a command with every call of one function redirected to another.
 *
 *     retarget OLD NEW COMMAND [ARGUMENT...] */
#include <err.h>
#include <nanospan/instrument.h>

static void check(struct nsp_error *error)
{
    if (error)
        errx(1, "%s", nsp_error_message(error));
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: retarget OLD NEW COMMAND [ARGUMENT...]");

    struct nsp_options *options = nsp_options_create();
    struct nsp_process *process = NULL;
    check(nsp_options_replace(options, argv[1], NULL, argv[2]));
    check(nsp_process_launch(argv + 3, options, &process));
    nsp_options_destroy(options);

    /* How many call sites changed, and where the function was inlined. */
    for (size_t i = 0; nsp_process_note(process, i); i++)
        warnx("%s", nsp_process_note(process, i));

    int status = 0;
    check(nsp_process_wait(process, &status));
    nsp_process_close(process);
    return status;
}
