/* The routines that trampolines call. Each preserves every register and flag unless it says
 * otherwise, needs no stack alignment, and touches no vector register.
 *
 * Unless a routine says otherwise, control arrives like this, and `ret` undoes all of it:
 *
 *     lea -128(%rsp), %rsp            | the program's stack |  <- the record's frame address
 *     push ARGUMENT                   | red zone, 128 bytes |
 *     call ROUTINE                    | argument            |
 *                                     | return address      |  <- rsp
 */
#include "runtime/layout.h"

#define SAVED NSP_HOOK_SAVED             /* What `save` pushes. */
#define ARGUMENT (SAVED + 8)             /* Above the stack pointer, after `save`. */
#define FRAME (SAVED + 16 + NSP_RED_ZONE)
#define SURELY_THIS_STACK 4096           /* Further off, memory may have been unmapped. */
#define STACK_FOR_RECORDS 512            /* What the C code takes to find room for one, */
#define STACK_FOR_VALUES 768             /* and to follow a recipe. */
#define SITE(kind) ((kind) << NSP_HOOK_SHIFT)

.macro export name
    .globl \name
    .hidden \name
\name:
.endm

.macro routine name
    .p2align 5
    .type \name, @function
\name:
    .cfi_startproc
    .set skipped, 0
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro keep registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
    .endr
.endm

.macro recall registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
    .endr
.endm

/* Tells faults.c how to undo the routine, should the next instruction overflow the stack. */
.macro stack_use saved
.Lstack_use\@:
    .pushsection .rodata.stack_uses, "a"
    .long .Lstack_use\@ - nsp_rt_header
    .short \saved, skipped
    .popsection
.endm

/* Leaves that many bytes alone, before `save`. */
.macro skip_stack bytes:vararg
    lea -(\bytes)(%rsp), %rsp
    .cfi_adjust_cfa_offset \bytes
    .set skipped, \bytes
.endm

/* After `save`: overflows the stack now, rather than in C code that cannot be undone. */
.macro need_stack bytes
    stack_use SAVED
    cmpb $0, -\bytes(%rsp)
.endm

.macro save_rax_and_rcx
    stack_use 0
    keep rax
    stack_use 8
    keep rcx
.endm

/* lahf and sahf cost a tenth of pushf and popf. */
.macro save
    save_rax_and_rcx
    stack_use 16
    keep rdx
    lahf
    seto %al
    stack_use 24
    push %rax
    .cfi_adjust_cfa_offset 8
.endm

.macro restore
    pop %rax
    .cfi_adjust_cfa_offset -8
    add $127, %al                        /* Overflows if OF was set. */
    sahf
    recall rdx, rcx, rax
.endm

/* Points rcx to a new record and fills in all but its site, leaving the frame address in rdx. The
 * clock is read first, so that our time is never later than that of a signal handler whose records
 * follow ours. Defines label 1; `leave_by` defines 2 and 3. */
.macro reserve frame, timed, entry=0, data=0, counts=1
1:  rdfsbase %rcx                        /* Five bytes, which may become `call read_counters`. */
    .if \timed && \counts
    .pushsection .rodata.timed_hooks, "a"
    .long 1b
    .popsection
    .endif
    not %rcx
    cmp %gs:NSP_SLOT_OWNER, %rcx
    jne 3f
    .if \entry
    cmpq $0, %gs:NSP_SLOT_JUMPED
    jne 4f
5:
    .endif
    .if \timed
    rdtsc
    .endif
    .if \data
    movabs $(NSP_CURSOR_STEP / 8), %rcx
    imul SAVED(%rsp), %rcx
    xadd %rcx, %gs:NSP_SLOT_CURSOR
    js 7f
    add SAVED(%rsp), %ecx                /* On to the last of them. */
    add SAVED(%rsp), %ecx
    sub $16, %ecx
    .else
    movabs $NSP_CURSOR_STEP, %rcx
    xadd %rcx, %gs:NSP_SLOT_CURSOR
    js 3f
    mov %ecx, %ecx
    .endif
    add nsp_rt_header(%rip), %rcx
    .if \timed
    mov %dx, 10(%rcx)
    .endif
    lea \frame(%rsp), %rdx
    mov %rdx, (%rcx)
    .if \timed
    mov %eax, 6(%rcx)
    .endif
.endm

.macro leave_by instructions:vararg
2:  .cfi_remember_state
    restore
    \instructions
    .cfi_restore_state
3:  need_stack STACK_FOR_RECORDS
    call make_room
    test %al, %al
    jnz 1b
    jmp 2b
.endm

/* An exit that a hook has seen needs no second sighting where the call returns. */
.macro commit_exit
    movl $SITE(NSP_HOOK_EXIT), 12(%rcx)
    cmp %gs:NSP_SLOT_JUMPED, %rdx
    jne 2f
    movq $0, %gs:NSP_SLOT_JUMPED
.endm

.macro return_past_red_zone
    lea NSP_RED_ZONE(%rsp), %rsp
    .cfi_adjust_cfa_offset -NSP_RED_ZONE
    ret
.endm

/* Leaves the call at frame rdx as a jump does, so that entries check whether it has ended. */
.macro note_jump mark
    mov (%rdx), %rax
    mov %rax, %gs:NSP_SLOT_JUMPED_FOR
    movl $\mark, %gs:NSP_SLOT_ENTRY_MARK
    mov %rdx, %gs:NSP_SLOT_JUMPED
.endm

/* A library function may jump back to traced code, so it is noted as a jump. But a real jump
 * further out keeps the slot: the hook that is to see its end depends on that. */
.macro note_library_call
    mov %gs:NSP_SLOT_JUMPED, %rax
    cmp %rdx, %rax
    je 8f                                /* It was reached by that jump. */
    jb 7f
    cmp %gs:NSP_SLOT_CALLED, %rax
    jne 9f
7:  mov %rdx, %gs:NSP_SLOT_CALLED
8:  note_jump NSP_HOOK_SAME_RETURN
9:
.endm

/* Some arguments are distances, from the end of their `push`. Loads the address that the argument
 * of the calling hook, or of the hook `later` bytes on, stands for. Destroys rax. */
.macro load_address register, later=0, saved=SAVED
    mov \saved(%rsp), %rax
    add $(\later + NSP_HOOK_ARGUMENT_END - NSP_HOOK_SIZE), %rax
    movslq -4(%rax), \register
    add %rax, \register
.endm

/* A branch may lead to a return address too. Only a `ret` leaves that address below the stack
 * pointer. Goes to label 2 if this was not one. */
.macro require_return later=0
    load_address %rcx, \later
    cmp %rcx, (FRAME-8)(%rsp)
    jne 2f
.endm

    .section .text.header, "ax"
    export nsp_rt_header
    .quad 0
    .irp name, timed, untimed, exit, exit_and_return, jump, jump_out, jump_at_once
    .long \name - nsp_rt_header
    .endr
    .irp name, returned, before_syscall, after_syscall, modules_changed, find_fde
    .long \name - nsp_rt_header
    .endr
    .irp name, library_entry, library_return, capture, capture_returned, timed_with_data
    .long \name - nsp_rt_header
    .endr
    .irp name, shield_xmm, shield_ymm, shield_zmm
    .long \name - nsp_rt_header
    .endr
    .irp name, place, hand_in, iterate, block, enter_cache, stand_in
    .long \name - nsp_rt_header
    .endr
    .long eh_frame_start, eh_frame_end   /* The code is linked at address 0. */
    .long timed_hooks, timed_hooks_end, read_counters

    .pushsection .rodata.timed_hooks, "a"
timed_hooks:
    .popsection
    .pushsection .rodata.stack_uses, "a"
    .p2align 2
    export nsp_rt_stack_uses
    .popsection

/* Label 4 of `reserve`, for a routine that has taken `room` more bytes of stack.
 *
 * If a call a little further out has left by a jump, untraced code is calling us: either the code
 * that it jumped to, or what came after that returned. A new return address in its frame tells.
 * If we have its very frame and return address, that code may have jumped on to us. */
.macro check_jump room=0
4:  mov %gs:NSP_SLOT_JUMPED, %rax
    lea -(FRAME+\room)(%rax), %rcx
    sub %rsp, %rcx
    cmp $SURELY_THIS_STACK, %rcx
    jae 5b
    mov (%rax), %rax
    cmp %gs:NSP_SLOT_JUMPED_FOR, %rax
    jrcxz 6f
    je 5b
    need_stack STACK_FOR_RECORDS
    call jump_has_ended
    jmp 1b
6:  jne 5b
    mov %gs:NSP_SLOT_ENTRY_MARK, %eax
    or %eax, (ARGUMENT+\room)(%rsp)
    jmp 5b
.endm

/* The argument is the site. */
.macro entry_routine name, timed, library=0
routine \name
    save
    reserve FRAME, \timed, 1
    .if \library
    note_library_call
    .endif
    mov ARGUMENT(%rsp), %edx
    mov %edx, 12(%rcx)
    leave_by ret $(8 + NSP_RED_ZONE)
    check_jump
end \name
.endm

entry_routine timed, 1
entry_routine untimed, 0
entry_routine library_entry, 1, 1

/* Stands in for a plain `ret`: arrives by a jump, with the function's return address on top. */
routine exit_and_return
    skip_stack NSP_RED_ZONE
    save
    reserve (SAVED+NSP_RED_ZONE), 1
    commit_exit
    leave_by return_past_red_zone
end exit_and_return

/* Before a `ret` with an immediate. The argument is unused. */
routine exit
    save
    reserve FRAME, 1
    commit_exit
    leave_by ret $(8 + NSP_RED_ZONE)
end exit

/* The argument is the jump's target. */
.macro jump_routine name, kind, timed, mark=0
routine \name
    save
    reserve FRAME, \timed
    note_jump \mark
    mov ARGUMENT(%rsp), %edx
    and $NSP_HOOK_ID_MASK, %edx
    or $SITE(\kind), %edx
    mov %edx, 12(%rcx)
    leave_by ret $(8 + NSP_RED_ZONE)
end \name
.endm

jump_routine jump, NSP_HOOK_JUMP, 1
jump_routine jump_out, NSP_HOOK_JUMP_OUT, 0, NSP_HOOK_SAME_RETURN
jump_routine jump_at_once, NSP_HOOK_JUMP_AT_ONCE, 0

/* After a call. If the argument is 0, records only if a tail jump beneath is still open. */
routine returned
    stack_use 0
    keep rcx
    mov %gs:NSP_SLOT_JUMPED, %rcx
    jrcxz 5f
4:  .cfi_remember_state
    recall rcx
    jmp returned_after_jump
    .cfi_restore_state
5:  mov 16(%rsp), %rcx
    jrcxz 6f
    jmp 4b
6:  recall rcx
    ret $(8 + NSP_RED_ZONE)
end returned

routine returned_after_jump
    save
    cmpb $0, ARGUMENT(%rsp)
    jne 1f
    lea (FRAME - 8)(%rsp), %rax
    cmp %gs:NSP_SLOT_JUMPED, %rax
    jb 2f
    reserve (FRAME-8), 1
    movl $SITE(NSP_HOOK_RETURNED), 12(%rcx)
    movq $0, %gs:NSP_SLOT_JUMPED
    leave_by ret $(8 + NSP_RED_ZONE)
end returned_after_jump

/* Where a library call returns. The argument is the distance to that address. */
routine library_return
    save
    require_return
    reserve (FRAME-8), 1
    movl $SITE(NSP_HOOK_RETURNED), 12(%rcx)
    movq $0, (%rdx)                      /* Or a branch here would pass for another return. */
    cmp %gs:NSP_SLOT_JUMPED, %rdx
    jb 2f
    movq $0, %gs:NSP_SLOT_JUMPED
    leave_by ret $(8 + NSP_RED_ZONE)
end library_return

/* Records values, straight before the hook of an entry or exit. The time between the two hooks'
 * clock readings is taken out, so together they cost the program's times one hook. The argument is
 * the distance to a struct nsp_rt_recipe. Reads xmm0 to xmm7 and st0. */
.macro capture_routine name, returned
routine \name
    save
    .if \returned
    require_return NSP_HOOK_SIZE
    .endif
    need_stack STACK_FOR_VALUES
    reserve (FRAME-8*\returned), 1, counts=0
    load_address %rdx
    mov (%rdx), %eax
    mov %eax, 12(%rcx)
    keep r11, r10, r9, r8, rsi, rdi
    mov %rsp, %rdi
    mov %rdx, %rsi
    lea (6*8+FRAME-8*\returned)(%rsp), %rdx
    call nsp_rt_capture
    recall rdi, rsi, r8, r9, r10, r11
    leave_by ret $(8 + NSP_RED_ZONE)
end \name
.endm

capture_routine capture, 0
capture_routine capture_returned, 1      /* Before `library_return`. */

.macro return_past_data
    lea NSP_DATA_ROOM(%rsp), %rsp
    .cfi_adjust_cfa_offset -NSP_DATA_ROOM
    ret $(8 + NSP_RED_ZONE)
.endm

/* As `timed`, but first takes in what the caller has left in its own red zone:
 *
 *     | return address     |  <- rsp
 *     | last word          |
 *     | ...                |
 *     | 8 for each record  |  <- rsp - NSP_DATA_ROOM
 */
routine timed_with_data
    skip_stack NSP_DATA_ROOM
    save
    reserve (FRAME+NSP_DATA_ROOM), 1, 1, 1
    mov $8, %eax
    sub SAVED(%rsp), %rax
8:  mov (SAVED+NSP_DATA_ROOM)(%rsp,%rax), %rdx
    mov %rdx, (%rcx,%rax,2)
    movl $NSP_HOOK_DATUM, 12(%rcx,%rax,2)
    add $8, %rax
    jnz 8b
    mov (ARGUMENT+NSP_DATA_ROOM)(%rsp), %edx
    mov %edx, 12(%rcx)
    leave_by return_past_data
    check_jump NSP_DATA_ROOM
7:  mov %ecx, %edx                       /* They did not fit, so what is left of the block is ours. */
    add nsp_rt_header(%rip), %rdx
    sar $NSP_CURSOR_ROOM_SHIFT, %rcx
9:  dec %rcx
    js 3b
    movl $NSP_HOOK_DATUM, 12(%rdx)
    add $16, %rdx
    jmp 9b
end timed_with_data

/* The four routines for loops and blocks. Their records have the frame of a call made from there,
 * and their argument is the site. */
.macro test_iterations
    mov nsp_rt_iterations_offset(%rip), %rcx
    cmpq $0, %gs:(%rcx)
.endm

routine place
    save
    test_iterations
    jne 4f
    reserve (FRAME-8), 1
    mov ARGUMENT(%rsp), %edx
    mov %edx, 12(%rcx)
    leave_by ret $(8 + NSP_RED_ZONE)
4:  need_stack STACK_FOR_RECORDS
    lea (FRAME-8)(%rsp), %rdx
    mov $NSP_HOOK_ITERATIONS, %eax
    call record_iterations
    jmp 1b
end place

routine hand_in
    save
    test_iterations
    je 2f
    need_stack STACK_FOR_RECORDS
    lea (FRAME-8)(%rsp), %rdx
    mov ARGUMENT(%rsp), %eax
    call record_iterations
2:  restore
    ret $(8 + NSP_RED_ZONE)
end hand_in

/* For a routine that has run `save`: takes the thread's count into a record with the frame in rdx
 * and the site in eax. One cmpxchg takes it, so a signal handler's loops cannot take it too. */
routine record_iterations
    keep rax, rdx
    reserve 0, 0
    keep rsi
    mov nsp_rt_iterations_offset(%rip), %rsi
    mov %gs:(%rsi), %rax
    xor %edx, %edx
4:  cmpxchg %rdx, %gs:(%rsi)
    jne 4b
    recall rsi
    mov (%rsp), %rdx
    mov %rdx, (%rcx)
    mov %eax, 6(%rcx)
    shr $32, %rax
    mov %ax, 10(%rcx)
    mov 8(%rsp), %eax
    mov %eax, 12(%rcx)
2:  .cfi_remember_state
    recall rdx, rax
    ret
    .cfi_restore_state
3:  call make_room
    test %al, %al
    jnz 1b
    mov nsp_rt_iterations_offset(%rip), %rcx
    rdfsbase %rax                        /* It is dropped, so no later loop may have the count. */
    not %rax
    cmp %gs:NSP_SLOT_OWNER, %rax
    jne 2b
    movq $0, %gs:(%rcx)
    jmp 2b
end record_iterations

/* In place of an `inc`, where flags are live. The argument is unused. */
routine iterate
    save_rax_and_rcx
    lahf
    seto %al
    mov nsp_rt_iterations_offset(%rip), %rcx
    incq %gs:(%rcx)
    add $127, %al
    sahf
    recall rcx, rax
    ret $(8 + NSP_RED_ZONE)
end iterate

routine block
    save
    reserve (FRAME-8), 0
    mov ARGUMENT(%rsp), %edx
    mov %edx, 12(%rcx)
    leave_by ret $(8 + NSP_RED_ZONE)
end block

/* Calls `function` for a routine that has run `save`, and returns its result in rax. */
.macro call_from_routine name, function
routine \name
    keep rsi, rdi, r8, r9, r10, r11
    call \function
    recall r11, r10, r9, r8, rdi, rsi
    ret
end \name
.endm

/* Stands in for the first instruction of `reserve`. Destroys rax and rdx, as rdtsc is about to. */
routine read_counters
    call record_counters
    rdfsbase %rcx
    ret
end read_counters

call_from_routine record_counters, nsp_rt_read_counters
call_from_routine make_room, nsp_rt_make_room
call_from_routine jump_has_ended, nsp_rt_jump_has_ended

/* Calls `function` with the address of struct nsp_rt_registers, whose fields it may change. */
.macro call_with_registers name, function
routine \name
    save
    keep r11, r10, r9, r8, rsi, rdi
    mov %rsp, %rdi
    call \function
    recall rdi, rsi, r8, r9, r10, r11
    restore
    ret $(8 + NSP_RED_ZONE)
end \name
.endm

/* The argument is unused by these five. */
call_with_registers before_syscall, nsp_rt_before_syscall /* Sets rcx, which `syscall` destroys. */
call_with_registers after_syscall, nsp_rt_after_syscall
call_with_registers modules_changed, nsp_rt_modules_changed
call_with_registers find_fde, nsp_rt_find_fde             /* Sets rax and rcx. */
call_with_registers stand_in, nsp_rt_stand_in             /* Sets rcx if rax is the result. */

/* Runs a call from translated code, and returns only if that cannot be done. The argument is the
 * distance to the function. */
routine enter_cache
    lea -8(%rsp), %rsp
    .cfi_adjust_cfa_offset 8
    pushfq
    .cfi_adjust_cfa_offset 8
    keep r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rax, rbx, rdx, rcx, rax
    lea (18 * 8 + 16 + NSP_RED_ZONE)(%rsp), %rax
    mov %rax, 4 * 8(%rsp)
    load_address %rcx, saved=18*8
    mov %rcx, 17 * 8(%rsp)
    mov %rsp, %rdi
    call nsp_rt_enter_cache
    mov (%rsp), %rax
    mov %rax, 4 * 8(%rsp)
    recall rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    popfq
    .cfi_adjust_cfa_offset -8
    lea 8(%rsp), %rsp
    .cfi_adjust_cfa_offset -8
    ret $(8 + NSP_RED_ZONE)
end enter_cache

/* The kernel calls these in place of the handlers of faults. Each adds its number as a fourth
 * argument. */
routine fault_thunks
    export nsp_rt_fault_thunks
    .set thunk, 0
    .rept NSP_FAULT_THUNKS
    .balign NSP_FAULT_THUNK_SIZE
    mov $thunk, %ecx
    jmp nsp_rt_take_fault
    .set thunk, thunk + 1
    .endr
end fault_thunks

    .section .rodata.timed_hooks, "a"
timed_hooks_end:
    .section .rodata.stack_uses, "a"
    export nsp_rt_stack_uses_end

    .section .note.GNU-stack, "", @progbits
