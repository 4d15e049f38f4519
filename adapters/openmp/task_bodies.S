/* Stub N is called as a task's body is, with its data in rdi, and jumps on to run_task(data, N). */
#include "adapters/openmp/task_bodies.h"

    .text
    .balign TASK_STUB_SIZE
    .globl task_stubs
    .hidden task_stubs
    .type task_stubs, @function
task_stubs:
    .cfi_startproc
    .set number, 0
    .rept TASK_BODIES
    endbr64
    mov $number, %esi
    jmp run_task
    .balign TASK_STUB_SIZE
    .set number, number + 1
    .endr
    .cfi_endproc
    .size task_stubs, . - task_stubs

    .section .note.GNU-stack, "", @progbits
