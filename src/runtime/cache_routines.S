/* The routines that translated code jumps to, and the ways back from the runtime's C code.
 *
 * None uses the program's stack, a vector register, or a flag that it does not restore. Unless a
 * routine says otherwise, control arrives with the program's rip in rax, and its rax, rcx and r11 in
 * their slots.
 *
 * A signal may come at any instruction that a `row` covers. Its handler then makes the program's
 * state from the row, and the routine is never resumed. All else runs with signals blocked. */
#include <asm/unistd.h>

#include "runtime/cache_layout.h"

#define RAX 0
#define RCX 1
#define RDX 2
#define RSP 4
#define R11 11
#define SLOT(number) %gs:8 * (number)
#define AT(field) %gs:NSP_CACHE_##field

#define ARRIVAL (1 << RAX | 1 << RCX | 1 << R11)
#define WORKING (ARRIVAL | 1 << RDX | NSP_ROW_PC_IN_TARGET)
#define ALL_SAVED (0xffff | NSP_ROW_PC_IN_TARGET | NSP_ROW_CURSOR_IN_SLOT)
#define SYSCALL_SIZE 2
#define SIG_SETMASK 2

.macro row state, address=0
.Lrow\@:
    .pushsection .rodata.rows, "a"
    .long .Lrow\@ - nsp_cache_header, \state
    .quad \address
    .popsection
.endm

.macro export name
    .globl \name
    .hidden \name
\name:
.endm

/* All but rax, rcx, rsp and r11. */
.macro for_the_rest action
    \action rdx, 2
    \action rbx, 3
    \action rbp, 5
    \action rsi, 6
    \action rdi, 7
    .irp number, 8, 9, 10, 12, 13, 14, 15
    \action r\number, \number
    .endr
.endm

.macro spill register, number
    mov %\register, SLOT(\number)
.endm

.macro reload register, number
    mov SLOT(\number), %\register
.endm

/* Frees rax, rdx and the flags. */
.macro begin_work
    mov %rax, AT(TARGET)
    spill rdx, RDX
    row WORKING
    lahf
    seto %al
    mov %eax, AT(STATUS)
    row (WORKING | NSP_ROW_STATUS_IN_SLOT)
.endm

.macro end_work
    mov AT(STATUS), %eax
    add $127, %al                        /* Overflows if OF was set. */
    sahf
    reload rdx, RDX
    mov AT(TARGET), %rax
.endm

/* Leaves the offsets of the cursor in rax and of the marks in rcx. */
.macro mark kind
    rdtsc
    mov AT(MARKS), %rcx
    mov %eax, (%rcx)
    mov %edx, 4(%rcx)
    mov %r11, %rax
    sub AT(LOG), %rax
    mov %eax, 8(%rcx)
    movl $(\kind << 24), 12(%rcx)
    add $16, %rcx
    mov %rcx, AT(MARKS)
    sub AT(LOG), %rcx
.endm

/* Sets the mask to the one at rsi, and stores the old one at rdx. Keeps the flags. */
.macro set_signal_mask
    mov $__NR_rt_sigprocmask, %eax
    mov $SIG_SETMASK, %edi
    mov $8, %r10d
    syscall
.endm

.macro block_signals
    lea all_signals(%rip), %rsi
    mov AT(SELF), %rdx
    lea NSP_CACHE_MASK(%rdx), %rdx
    set_signal_mask
.endm

/* For the thread whose struct is at rdi. */
.macro take_own_stack
    lea NSP_CACHE_THREAD_SIZE(%rdi), %rsp
    pushfq
    popq NSP_CACHE_FLAGS(%rdi)
    pushq $2                             /* No direction flag, and no alignment check. */
    popfq
.endm

/* Undoes a visit, but for rax, rcx and r11. */
.macro leave_runtime
    pushq AT(FLAGS)
    popfq
    reload rsp, RSP
    row ALL_SAVED
    mov AT(SELF), %rsi
    lea NSP_CACHE_MASK(%rsi), %rsi
    mov $0, %edx
    set_signal_mask
    for_the_rest reload
    mov AT(CURSOR), %r11
    mov AT(TARGET), %rax
.endm

    .pushsection .rodata.rows, "a"
    .p2align 3
export nsp_cache_rows
    .popsection

    .section .text.header, "ax"
export nsp_cache_header
    .long nsp_rt_header - nsp_cache_header
    .irp name, visit, miss, call_miss, tick, make_syscall, nsp_cache_enter, nsp_cache_stand_in
    .long \name - nsp_cache_header
    .endr
    .p2align 3
all_signals:
    .quad -1
export nsp_cache_first_thread            /* The address of the first, and their size. */
    .quad 0, 0
export nsp_cache_scaled_doors            /* The address of the jump doors, over 8. */
    .quad 0

/* Where the tables of doors lead while they have none. A call has pushed an address of its own. */
export nsp_cache_call_miss
call_miss:
    row (ARRIVAL | NSP_ROW_PC_IN_RAX | NSP_ROW_PUSHED)
    lea 8(%rsp), %rsp
    row (ARRIVAL | NSP_ROW_PC_IN_RAX)
    mov $NSP_VISIT_CALL_MISS, %ecx
    jmp visit
export nsp_cache_miss
miss:
    mov $NSP_VISIT_MISS, %ecx

/* Calls nsp_cache_visit, for the reason in rcx. That returns which of the ways back to take. */
visit:
    mov %rax, AT(TARGET)
    mov %rcx, AT(REASON)
    mov %r11, AT(CURSOR)
    for_the_rest spill
    spill rsp, RSP
    row ALL_SAVED
    block_signals
    mov AT(SELF), %rdi
    take_own_stack
    call nsp_cache_visit
    jmp *%rax

export nsp_cache_go_on
    leave_runtime
export nsp_cache_look_up
    row (ARRIVAL | NSP_ROW_PC_IN_RAX)
    mov nsp_cache_scaled_doors(%rip), %rcx
    mov %ax, %cx
    jmp *(,%rcx,8)

export nsp_cache_go_native
    leave_runtime
    reload rax, RAX
    reload rcx, RCX
    reload r11, R11
    jmp *AT(TARGET)

/* The frame at the program's rsp says all the rest. */
export nsp_cache_go_back
    reload rsp, RSP
    mov $__NR_rt_sigreturn, %eax
    syscall

/* Notes the time, and goes on at rcx as it came, unless the log is full or the call has ended. */
    .p2align 5
tick:
    row (ARRIVAL | NSP_ROW_PC_IN_RAX)
    mov %rcx, AT(RESUME)
    begin_work
    mark NSP_MARK_TIME
    cmp $NSP_LOG_BYTES_FULL, %rax
    jae 1f
    cmp AT(MARKS_FULL), %rcx
    jae 1f
    mov AT(FLOOR), %rax
    add %rsp, %rax
    shr $56, %rax
    jz 1f
    lea NSP_TICK_BYTES(%r11), %rax
    mov %rax, AT(LIMIT)
    /* The recorder's core had the log last. Stores alone would fetch it back a line at a time. */
    .set line, 0
    .rept NSP_TICK_BYTES / 64
    prefetchw line(%rax)
    .set line, line + 64
    .endr
    neg %rax
    mov %rax, AT(MINUS_LIMIT)
    end_work
    jmp *AT(RESUME)
1:  end_work
    mov $NSP_VISIT_FULL, %ecx
    jmp visit

/* Stands in for the `syscall` instruction at rax. */
make_syscall:
    row (ARRIVAL | NSP_ROW_PC_IN_RAX)
    begin_work
    mark NSP_MARK_SYSCALL
    mov SLOT(RAX), %eax
    cmp $NSP_CACHE_SYSCALLS, %eax
    jae 1f
    lea (nsp_cache_header + NSP_CACHE_WATCHED)(%rip), %rcx
    cmpb $0, (%rcx,%rax)
    je 1f
    end_work
    mov $NSP_VISIT_SYSCALL, %ecx
    jmp visit
1:  end_work
    jmp 2f

export nsp_cache_go_to_kernel
    leave_runtime
2:  row (ARRIVAL | NSP_ROW_PC_IN_TARGET)
    movb $1, (%r11)
    lea 1(%r11), %r11
    row (ARRIVAL | NSP_ROW_PC_IN_TARGET | NSP_ROW_UNLOG)
    mov %r11, AT(CURSOR)
    reload rax, RAX
    mov $0, %ecx
    row (1 << RCX | 1 << R11 | NSP_ROW_PC_IN_TARGET | NSP_ROW_CURSOR_IN_SLOT | NSP_ROW_UNLOG | NSP_ROW_AT_SYSCALL)
    syscall
    row (NSP_ROW_PC_IN_TARGET | NSP_ROW_CURSOR_IN_SLOT | NSP_ROW_RCX_IS_PC), SYSCALL_SIZE
    spill rax, RAX
    spill r11, R11
    row (1 << RAX | 1 << R11 | NSP_ROW_PC_IN_TARGET | NSP_ROW_CURSOR_IN_SLOT | NSP_ROW_RCX_IS_PC), SYSCALL_SIZE
    mov AT(TARGET), %rax
    lea SYSCALL_SIZE(%rax), %rax
    mov %rax, SLOT(RCX)
    mov AT(CURSOR), %r11
    movq $0, AT(LIMIT)                   /* So that the time is noted at once. */
    movq $0, AT(MINUS_LIMIT)
    jmp nsp_cache_look_up

/* Where every handler's thunk leads, with the handler in r9 and all else as the kernel left it. Until
 * signals are blocked another may come, and finds this one's number in rdi or r8. */
export nsp_cache_catch
    mov %edi, %r8d
    rdgsbase %rax
    sub nsp_cache_first_thread(%rip), %rax
    cmp (nsp_cache_first_thread + 8)(%rip), %rax
    jae catch_natively
    block_signals
export nsp_cache_caught
    mov AT(SELF), %rdi
    mov %r8d, %esi
    mov %rsp, %rdx
    mov %r9, %rcx
    take_own_stack
    call nsp_cache_signal
    jmp *%rax

/* The signal has come to the program's own code, so its frame is right as it is. */
catch_natively:
    xor %eax, %eax
    test %r9, %r9
    jz 1f
    jmp *%r9
1:  mov %rsp, %rsi
    call nsp_cache_die_natively
    add $8, %rsp
    mov $__NR_rt_sigreturn, %eax
    syscall

/* void nsp_cache_switch(struct nsp_cache_thread *self, nsp_cache_way way) */
export nsp_cache_switch
    lea NSP_CACHE_THREAD_SIZE(%rdi), %rsp
    jmp *%rsi

/* void nsp_cache_leave(const struct nsp_rt_state *state, uint64_t *word, uint64_t kept)
 *
 * Clears the thread's bit, and goes on natively. The state is just below the program's red zone,
 * and has its signal mask in place of its rsp. */
export nsp_cache_leave
    mov %rdi, %rsp
    /* A handler may unwind from here, to where the state's rip is about to run. Popped registers
     * stay in our own red zone. */
    .cfi_startproc
    .cfi_signal_frame
    .cfi_def_cfa_offset 18 * 8 + NSP_RED_ZONE
    .cfi_rel_offset %rip, 17 * 8
    .cfi_rel_offset %rbx, 3 * 8
    .cfi_rel_offset %rbp, 5 * 8
    .irp number, 12, 13, 14, 15
    .cfi_rel_offset %r\number, \number * 8
    .endr
    lock and %rdx, (%rsi)
    lea 8 * RSP(%rsp), %rsi
    xor %edx, %edx
    set_signal_mask
    .irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    popfq
    .cfi_adjust_cfa_offset -8
    ret $NSP_RED_ZONE
    .cfi_endproc

/* uint64_t nsp_cache_swap_trap_flag(uint64_t flag)
 *
 * Takes and returns that bit of the flags. The compiler's way to them has no unwind information. */
export nsp_cache_swap_trap_flag
    .cfi_startproc
    pushfq
    .cfi_adjust_cfa_offset 8
    mov (%rsp), %rax
    and $0x100, %eax
    xor %rax, %rdi
    xor %rdi, (%rsp)
    popfq
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc

/* long nsp_cache_clone(const uint64_t registers[16], struct nsp_cache_thread *child)
 *
 * Makes the system call that the registers describe. The child goes on in nsp_cache_start_child, on
 * its own stack, with the stack pointer that the kernel gave it, or 0 if that was ours. */
export nsp_cache_clone
    push %rbx
    push %rbp
    mov %rsi, %rbx
    mov %rsp, %rbp
    mov 8 * 0(%rdi), %rax
    mov 8 * 2(%rdi), %rdx
    mov 8 * 6(%rdi), %rsi
    mov 8 * 8(%rdi), %r8
    mov 8 * 10(%rdi), %r10
    mov 8 * 7(%rdi), %rdi
    syscall
    test %rax, %rax
    jz 1f
    pop %rbp
    pop %rbx
    ret
1:  mov %rsp, %rsi
    cmp %rsp, %rbp
    cmove %rax, %rsi
    mov %rbx, %rdi
    lea NSP_CACHE_THREAD_SIZE(%rdi), %rsp
    call nsp_cache_start_child
    jmp *%rax

/* void nsp_cache_exit(long status, uint64_t *word, uint64_t kept)
 *
 * Clears the thread's bit, after which another may use its stack, and ends it. */
export nsp_cache_exit
    mov $__NR_exit, %eax
    lock and %rdx, (%rsi)
    syscall

    .pushsection .rodata.rows, "a"
export nsp_cache_rows_end
    .popsection

    .section .note.GNU-stack, "", @progbits
