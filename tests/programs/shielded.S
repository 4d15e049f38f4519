/* Callers that keep a value in every scratch register, with the stack misaligned. */
#include "assembly.inc"

#define GENERAL rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
#define LOW 0, 1, 2, 3, 4, 5, 6, 7
#define SIXTEEN LOW, 8, 9, 10, 11, 12, 13, 14, 15
#define HIGH 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

.macro transfer move, size, loads, kind, names:vararg
    .irp name, \names
    .if \loads
    \move offset(%rbx), %\kind\name
    .else
    \move %\kind\name, offset(%r12)
    .endif
    .set offset, offset + \size
    .endr
.endm

.macro transfer_all loads, move, kind, size, numbers:vararg
    .set offset, 0
    transfer mov, 8, \loads, , GENERAL
    transfer \move, \size, \loads, \kind, \numbers
    .if \size == 64
    transfer kmovq, 8, \loads, k, LOW
    .endif
.endm

.macro close name
    ret
    end \name
    .p2align 4
.endm

/* Each calls its own leaf once, and once by way of a jump. */
.macro caller move, kind, size, numbers:vararg
function leaf_\kind
    incq touched(%rip)
close leaf_\kind

function jump_\kind
    jmp leaf_\kind
end jump_\kind

function call_with_\kind
    push %rbx
    push %r12
    mov %rdi, %rbx
    mov %rsi, %r12
    transfer_all 1, \move, \kind, \size, \numbers
    call leaf_\kind
    call jump_\kind
    transfer_all 0, \move, \kind, \size, \numbers
    pop %r12
    pop %rbx
close call_with_\kind
.endm

caller movups, xmm, 16, SIXTEEN
caller vmovups, ymm, 32, SIXTEEN
caller vmovups, zmm, 64, SIXTEEN, HIGH

function wreck_registers
    .irp number, SIXTEEN
    pcmpeqd %xmm\number, %xmm\number
    .endr
    cmpb $32, vector_bytes(%rip)
    jb 1f
    vzeroall
    je 1f
    .irp number, HIGH
    vpxord %zmm\number, %zmm\number, %zmm\number
    .endr
    .irp number, LOW
    kxorq %k0, %k0, %k\number
    .endr
1:  .irp name, GENERAL
    mov $-1, %\name
    .endr
close wreck_registers

    .lcomm touched, 8
