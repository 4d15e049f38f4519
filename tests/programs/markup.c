/* markup CALLS: its function, thread and file have names that are markup, and not all UTF-8. One
 * call in a hundred sleeps, of the first thousand. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) void
hostile(long call) __asm__("\"</script><img src=x onerror=alert(1)>&amp;]]><!--\xff\xef\xbf\xbf\"");

__attribute__((noipa)) static void *work(void *calls)
{
    prctl(PR_SET_NAME, "<img src=x>\xfe");
    for (long call = 0; call < (long)calls; call++)
        hostile(call);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)(argc > 1 ? strtol(argv[1], NULL, 10) : 1));
    return pthread_join(thread, NULL);
}

#line 1 "<img src=x onerror=alert(2)>.c"
void hostile(long call)
{
    for (int i = 0; i < 20; i++)
        sink += i;
    if (call < 1000 && call % 100 == 50)
        usleep(1000);
}
