#include "assembly.inc"

/* switch_stack(save, load): pushes the callee-saved registers, stores rsp in *save, and returns on
 * the stack that *load points to. */
function switch_stack
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
end switch_stack
