/* A shield calls a function for a caller that expects more than the ABI promises: it aligns the
 * stack, and preserves every register but the flags and the results. There is one for each width of
 * vector. Control arrives by a jump, in place of a function's first instruction:
 *
 *     lea -128(%rsp), %rsp            | arguments on the stack   |  152(%rbp)
 *     push %rax                       | return address           |
 *     lea SHIELD(%rip), %rax          | 128 bytes, then rax      |    8(%rbp)
 *     jmp ROUTINE                     | rbp                      |  <- rbp
 *                                     | 8 more registers         |
 *                                     | struct nsp_rt_shield     |
 *                                     | the callee's address     |
 *                                     | vector and mask registers|
 *                                     | a copy of the arguments  |  <- rsp, a multiple of 64
 *
 * After the call it needs nothing from the stub, which another plan may have replaced by then. */
#include "runtime/layout.h"
#include "runtime/shield.h"

#define RETURN_ADDRESS (16 + NSP_RED_ZONE)
#define RDX (-8)
#define SHIELD (-72)
#define CALLEE (-80)
#define MASKS (CALLEE - 64)
#define VECTOR(number) (MASKS - \width * (number + 1))

.macro unless_result flag, instruction:vararg
    testb $\flag, (SHIELD + NSP_SHIELD_RESULTS)(%rbp)
    jnz 1f
    \instruction
1:
.endm

.macro shield name, move, kind, width, others:vararg
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
    .cfi_def_cfa_offset RETURN_ADDRESS
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rdx, rcx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    push (%rax)
    movslq (%rax), %r11
    push 4(%rax,%r11)

    /* Make room first: a signal may come at any time. */
    movzwl NSP_SHIELD_STACK_BYTES(%rax), %r11d
    sub $(64 + \width * 32), %rsp
    sub %r11, %rsp
    and $-64, %rsp
    .irp number, 0, 1, \others
    \move %\kind\number, VECTOR(\number)(%rbp)
    .endr
    .if \width == 64
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq %k\number, (MASKS + 8 * \number)(%rbp)
    .endr
    .endif

    jmp 3f
2:  mov (RETURN_ADDRESS + 8)(%rbp,%r11), %rax
    mov %rax, (%rsp,%r11)
3:  sub $8, %r11
    jns 2b
    mov 8(%rbp), %rax                    /* A variadic function reads it. */
    call *CALLEE(%rbp)

    unless_result NSP_SHIELD_RAX, mov 8(%rbp), %rax
    unless_result NSP_SHIELD_RDX, mov RDX(%rbp), %rdx
    unless_result NSP_SHIELD_XMM0, \move VECTOR(0)(%rbp), %\kind\()0
    unless_result NSP_SHIELD_XMM1, \move VECTOR(1)(%rbp), %\kind\()1
    .irp number, \others
    \move VECTOR(\number)(%rbp), %\kind\number
    .endr
    .if \width == 64
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    kmovq (MASKS + 8 * \number)(%rbp), %k\number
    .endr
    .endif
    lea (SHIELD + 8)(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rcx
    pop %\register
    .endr
    leave
    .cfi_def_cfa %rsp, RETURN_ADDRESS
    .cfi_restore %rbp
    lea (RETURN_ADDRESS - 8)(%rsp), %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

#define UP_TO_15 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define FROM_16 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

    .text
shield shield_xmm, movups, xmm, 16, UP_TO_15
shield shield_ymm, vmovups, ymm, 32, UP_TO_15
shield shield_zmm, vmovups, zmm, 64, UP_TO_15, FROM_16

    .section .note.GNU-stack, "", @progbits
