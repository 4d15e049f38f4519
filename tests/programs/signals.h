/* Ways to have a signal handler interrupt traced code. */
#pragma once

#include "program.h"

#include <signal.h>
#include <sys/time.h>

INLINED void on_signal(int number, void (*handler)(int), int flags)
{
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = handler;
    action.sa_flags = flags;
    REQUIRE(!sigaction(number, &action, NULL));
}

/* Raises SIGALRM once; 0 cancels. */
INLINED void alarm_in(long microseconds)
{
    struct itimerval timer = {{0, 0}, {0, microseconds}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* With the trap flag, SIGTRAP follows every instruction, so a handler meets every state of a hook
 * for certain. The kernel clears the flag for the handler. Not for leaves: this uses the stack. */
#define START_STEPPING() __asm__ volatile("pushf; orw $0x100, (%%rsp); popf" ::: "memory", "cc")
#define STOP_STEPPING() __asm__ volatile("pushf; andw $~0x100, (%%rsp); popf" ::: "memory", "cc")
