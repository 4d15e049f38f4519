/* Has mock_cupti.c report kernels that ran just when this program's own functions did. */
#include <cupti.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mock_cupti.h"

static uint64_t times[4];

__attribute__((noinline)) void pass_time(int i)
{
    usleep(2000);
    times[i] = mock_clock();
    usleep(2000);
}

int main(int argc, char **argv)
{
    static char long_name[1000];
    memset(long_name, 'k', sizeof long_name - 1);
    cuInit(0);
    uint32_t first = mock_launch("_Z5firstv"), second = mock_launch(long_name);
    uint32_t third = mock_launch("third"), fourth = mock_launch("fourth");
    for (int i = 0; i < 4; i++)
        pass_time(i);
    mock_run(long_name, second, 7, times[2], times[3]);
    mock_run("_Z5firstv", first, 7, times[0], times[1]);
    mock_run("third", third, 9, times[0], times[2]);
    mock_run("fourth", fourth, 9, times[1], times[3]);
    mock_run("unfinished", 1, 9, 0, 0);
    CUpti_SubscriberHandle subscriber = NULL;
    if (argc > 1 && !strcmp(argv[1], "subscribes"))
        printf("%d\n", cuptiSubscribe(&subscriber, NULL, NULL));
    if (argc > 1 && !strcmp(argv[1], "leaves"))
        _exit(0);
    return 0;
}
