/* Runs functions that change nothing between loading and storing the whole machine state. */
#include "assembly.inc"

#define REGISTERS rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15

/* Moves the general registers to or from the array `state`. */
.macro load_registers state
    .set offset, 0
    .irp register, REGISTERS
    mov \state + offset(%rip), %\register
    .set offset, offset + 8
    .endr
.endm

.macro store_registers state
    .set offset, 0
    .irp register, REGISTERS
    mov %\register, \state + offset(%rip)
    .set offset, offset + 8
    .endr
.endm

/* Calls *subject with the registers and then the flags from state_in, and leaves in state_out what
 * comes back. Follows the C convention itself. */
function call_with_state
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    push state_in + 120(%rip)
    popf
    load_registers state_in
    call *subject(%rip)
    store_registers state_out
    pushf
    pop state_out + 120(%rip)
    cld
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
end call_with_state

function bare_return
    ret
end bare_return

function with_call
#ifdef LIBRARY_FUNCTION
    call LIBRARY_FUNCTION@PLT
    call *LIBRARY_FUNCTION@GOTPCREL(%rip)
    nop
#endif
    call bare_return
    ret
end with_call

function with_jump
    jmp with_call
end with_jump

function with_indirect_jump
    jmp *1f(%rip)
    .pushsection .data
1:  .quad with_jump
    .popsection
end with_indirect_jump

/* Keeps rax to r15 in the red zone alone, across an indirect jump that may be a tail call. */
function with_red_zone
    .set offset, -128
    .irp register, REGISTERS
    mov %\register, offset(%rsp)
    mov $0, %\register
    .set offset, offset + 8
    .endr
    jmp *2f(%rip)
1:  .set offset, -128
    .irp register, REGISTERS
    mov offset(%rsp), %\register
    .set offset, offset + 8
    .endr
    ret
    .pushsection .data
2:  .quad 1b
    .popsection
end with_red_zone

/* The red zone carries rax across a tail jump. */
function with_red_zone_across_jump
    mov %rax, -8(%rsp)
    mov $0, %eax
    jmp from_red_zone
end with_red_zone_across_jump

function from_red_zone
    mov -8(%rsp), %rax
    ret
end from_red_zone
