/* One of three OpenMP threads comes late to a barrier, and to the end of the region. */
#include <omp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    double start = omp_get_wtime(), planted = 0;
    /* On a busy machine it goes on, until the planted delay outweighs all others. */
    for (int delay = 100000; !planted || planted < 0.8 * (omp_get_wtime() - start); delay *= 2) {
        planted += 2 * delay / 1e6;
#pragma omp parallel num_threads(3)
        {
            int microseconds = omp_get_thread_num() == 2 ? delay : 1000;
            if (omp_get_thread_num() == 2)
                dprintf(STDERR_FILENO, "slow %ld\n", syscall(SYS_gettid));
            usleep(microseconds);
#pragma omp barrier
            usleep(microseconds);
        }
    }
}
