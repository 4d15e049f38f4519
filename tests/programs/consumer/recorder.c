/* recorder COMMAND...: records it from within this process, having left its first directory. */
#include <err.h>
#include <nanospan/instrument.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2 || chdir("recorded"))
        return 2;
    int status = 0;
    struct nsp_options *options = nsp_options_create();
    struct nsp_error *failure = nsp_recorder_launch(argv + 1, options, &status);
    if (failure)
        errx(1, "%s", nsp_error_message(failure));
    nsp_options_destroy(options);
    return status;
}
