"""Writes random assembly that leans on all that translated code borrows or rewrites.

Registers, flags and the red zone stay live across every kind of branch. r15 gathers a hash of each
value that is overwritten, but never of an address, so the result is the same wherever it is loaded.
"""

from pathlib import Path

FEATURES = set(Path("/proc/cpuinfo").read_text().split())
REGISTERS = "rax rcx rdx rbx rbp rsi rdi r8 r9 r10 r11 r12 r13 r14".split()
FAVOURED = REGISTERS + ["rax", "rcx", "r11"] * 4
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
DATA_SIZE = 256
FUNCTIONS = 12

# `a`, `b` and `c` are different registers, `m` is memory, and `keep` hashes registers.
PLAIN = [
    *[f"{name} {{a}}, {{b}}" for name in "add adc sub sbb xor cmp test xchg xadd cmov{cc}".split()],
    *[f"{name} {{m}}, {{a}}" for name in "add adc xor cmp xchg cmov{cc}".split()],
    *[f"{name} {{a}}" for name in "inc dec neg not bswap rol rcl rcr".split()],
    "lea {n}({a},{b},2), {a}",
    "lock xadd {a}, {m}",
    "adcq ${n}, {m}",
    "addw ${n}, {m}",
    "testb ${n}, {m}",
    "xor %ah, {m}",
    "add {m}, %bh",
    "set{cc} {m}",
    "rol %cl, {a}",
    "shld $1, {a}, {m}",
    "keep {a}; imul $77777, {m}, {a}; cmp {a}, {b}",
    "keep %rax, %rdx; cmpxchg16b {aligned}",
    "keep %rax; lahf; seto %al",
    "keep {a}; lea {m}, {a}; keep ({a}); mov ${n}, {a}",
    "fildl {m}; fchs; fistpl {m}",
    "paddq {aligned}, %xmm{v}; pextrq $1, %xmm{v}, {m}",
    "keep %rax, %rcx, %r11; mov $102, %eax; syscall; keep_syscall",  # getuid
    "keep %rcx, %rsi, %rdi; lea {m}, %rsi; lea {m}, %rdi; mov $3, %ecx; rep movsb; "
    "mov %rax, %rsi; mov %rdx, %rdi",
    "std; adc {a}, {b}; jmp 1f; 1: cld",
    "cmc",
    "nopl {m}",
    "endbr64",
    ".rept 70; lea 1({a}), {a}; .endr",
]
OPTIONAL = {
    "bmi2": ["keep {a}, {b}; mulx {m}, {a}, {b}", "keep {b}; shlx {a}, {m}, {b}"],
    "avx2": [
        "vpaddq {m}, %ymm{v}, %ymm{w}; vextracti128 $1, %ymm{w}, {m}",
        "vpinsrq $1, {a}, %xmm{v}, %xmm{v}; vpalignr $3, {m}, %xmm{v}, %xmm{w}",
    ],
    "avx512bw": [
        "vpternlogq $0x96, {m}, %zmm{v}, %zmm2{w}; vextracti32x4 $3, %zmm2{w}, {m}",
        "kmovq {m}, %k1; vpaddq {m}{{1to8}}, %zmm{v}, %zmm{w}{{%k1}}",
        "vpbroadcastq {a}, %zmm2{v}; vpcmpub $1, {m}, %zmm2{v}, %k2; kmovq %k2, {m}",
    ],
}

# `here` makes labels unique. `body` is more statements, and `leaf` some that leave the stack alone.
JUMPS = [
    *["j{cc} {here}; {body}; {here}:"] * 4,
    "j{cc} {here}; {body}; jmp {here}_end; {here}: {body}; {here}_end:",
    "jmp {here}_start; {here}: {body}; jmp {here}_end; {here}_start: j{cc} {here}; {here}_end:",
    "keep %rcx; set{cc} %cl; movzbl %cl, %ecx; {rcxz} 1f; jmp {here}; 1: {body}; {here}:",
    "keep %rcx; mov $3, %ecx; 1: adc %rcx, %r11; {loop} 1b",
    "keep %rcx; mov $3, %ecx; 1: loop 1b",
    "keep {a}; lea {here}(%rip), {a}; jmp *{a}; ud2; {here}: mov {b}, {a}",
    "table {here}_table, {here}; notrack jmp *{here}_table(%rip); int3; {here}:",
    "table {here}_table, {here}, {here}_end; keep {a}, {b}; mov $0, {a}; mov $1, {b}; "
    "cmov{cc} {b}, {a}; lea {here}_table(%rip), {b}; jmp *({b},{a},8); "
    "{here}: mov {c}, {b}; {body}; {here}_end: mov {c}, {b}",
]
STACKED = [
    "mov {a}, -8(%rsp); mov {b}, -16(%rsp); mov {c}, -128(%rsp); {leaf}; "
    "keep -8(%rsp), -16(%rsp), -128(%rsp)",
    "pushq {m}; {body}; popq {m}",
    "keep %rcx; mov $3, %ecx; {here}: push %rcx; {body}; keep %rcx; pop %rcx; "
    "{loop} 1f; jmp 2f; 1: jmp {here}; 2:",
    "pushq $3; {here}: {body}; decq (%rsp); jnz {here}; lea 8(%rsp), %rsp",
    "keep {a}; call 1f; 1: pop {a}; mov {b}, {a}",
    "table {here}_table, {here}; pushq {here}_table(%rip); ret; {here}:",
    "push {a}; push {b}; call {here}; jmp {here}_end; {here}: {body}; ret $16; {here}_end:",
]
CALLS = [
    *["call {f}"] * 3,
    "table {here}, {f}; call *{here}(%rip)",
    "table {here}, {f}; pushq {here}(%rip); call *(%rsp); lea 8(%rsp), %rsp",
    "keep {a}; lea {here}(%rip), {a}; call *{a}; jmp {here}_end; "
    "{here}: mov {b}, {a}; jmp {f}; {here}_end:",
    "table {here}_table, {here}; keep {a}; lea {here}_table - 8(%rip), {a}; call *8({a}); "
    "jmp {here}_end; {here}: mov {b}, {a}; j{cc} {f}; rep ret; {here}_end:",
]

FRAME = """
#include "assembly.inc"
.macro keep values:vararg
    .irp value, \\values
    crc32q \\value, %r15
    .endr
.endm
/* A single-stepper sets the trap flag. */
.macro keep_syscall
    movzbl %r11b, %r11d
    movzwl -2(%rcx), %ecx
    keep %rcx
    mov %r11, %rcx
.endm
.macro table name, targets:vararg
    .pushsection .data
\\name: .quad \\targets
    .popsection
.endm

    .bss
    .p2align 6
data: .zero {size} + 64
rounds: .zero 8
result: .zero 8
#ifdef WRITABLE
    .section .writable_text, "awx"
#else
    .text
#endif
{functions}
function run_rounds
    .irp name, rbx, rbp, r12, r13, r14, r15
    push %\\name
    .endr
    mov %rdi, rounds(%rip)
    .pushsection .bss
caller_stack: .zero 8
    .p2align 6
    .zero 1 << 16
own_stack:
    .popsection
    mov %rsp, caller_stack(%rip)
    lea own_stack(%rip), %rsp
    {clear}
    .globl round_start
round_start:
    {start}
    {calls}
    {finish}
    mov %r15, %rax
    cmpq $0, result(%rip)
    cmovne result(%rip), %rax
    mov %rax, result(%rip)
    cmp %rax, %r15
    jne 2f
    {clear}
    mov rounds(%rip), %rax
    decq (%rax)
    mov $0, %eax
    jg round_start
    mov result(%rip), %rax
    mov caller_stack(%rip), %rsp
    .irp name, r15, r14, r13, r12, rbp, rbx
    pop %\\name
    .endr
    ret
2:  ud2
end run_rounds
"""


class Fields(dict):
    """Those of one template. Each use of a field that is not in it draws another value."""

    def __init__(self, writer, callable_count, depth, is_leaf):
        a, b, c = "%rax", "%rax", "%rax"
        while len({a, b, c}) < 3:
            a, b, c = ("%" + name for name in writer.random.choices(FAVOURED, k=3))
        writer.labels += 1
        v, w = writer.random.sample(range(4), 2)
        super().__init__(a=a, b=b, c=c, v=v, w=w, here=f".L{writer.labels}")
        random = writer.random
        self.draws = {
            "cc": lambda: random.choice(CONDITIONS),
            "n": lambda: random.randrange(1, 128),
            "m": lambda: f"data + {random.randrange(0, DATA_SIZE, 8)}(%rip)",
            "aligned": lambda: f"data + {random.randrange(0, DATA_SIZE, 16)}(%rip)",
            "rcxz": lambda: random.choice(["jrcxz", "jecxz"]),
            "loop": lambda: random.choice(["loop", "loope", "loopne", "addr32 loop"]),
            "f": lambda: f".Lf{random.randrange(callable_count)}",
            "body": lambda: writer.statements(callable_count, depth + 1, is_leaf),
            "leaf": lambda: writer.statements(0, depth + 1, True),
        }

    def __missing__(self, name):
        return self.draws[name]()


class Writer:
    def __init__(self, random):
        self.random, self.labels = random, 0
        self.plain = PLAIN + [
            text for name in OPTIONAL if name in FEATURES for text in OPTIONAL[name]
        ]

    def statements(self, callable_count, depth=0, is_leaf=False):
        kinds = [self.plain] * (2 + 2 * depth)
        if depth < 3:
            kinds += [JUMPS] * 2 + [STACKED] * (not is_leaf)
            kinds += [CALLS] * (callable_count > 0 and not is_leaf)
        return "\n".join(
            self.random.choice(self.random.choice(kinds)).format_map(
                Fields(self, callable_count, depth, is_leaf)
            )
            for _ in range(self.random.randint(1, 3) if depth else 12)
        )


def random_program(random):
    """Links with random_main.c."""
    writer = Writer(random)
    # Only the first few are called by others, which keeps a round short.
    functions = [f".Lf{n}: {writer.statements(min(n, 2))}; ret" for n in range(FUNCTIONS)]
    words = range(0, DATA_SIZE + 64, 8)
    vectors = range(4) if "avx2" in FEATURES else []
    start = [f"movabs ${random.getrandbits(64)}, %{name}" for name in REGISTERS]
    start += [f"mov %{random.choice(REGISTERS)}, data + {at}(%rip)" for at in words]
    start += [f"pxor %xmm{v}, %xmm{v}" for v in range(4)]
    start += [f"vpbroadcastq data + {8 * v}(%rip), %ymm{v}" for v in vectors]
    start += [f"vmovdqu64 data(%rip), %zmm2{v}" for v in vectors if "avx512bw" in FEATURES]
    finish = [f"keep %{name}" for name in REGISTERS] + [f"keep data + {at}(%rip)" for at in words]
    return FRAME.format(
        size=DATA_SIZE,
        functions="\n".join(random.sample(functions, FUNCTIONS)),
        clear="; ".join(f"mov $0, %{name}" for name in REGISTERS + ["r15"]),
        start="\n".join(start + ["cmp %rax, %rcx"]),
        calls="\n".join(f"call .Lf{n}" for n in range(FUNCTIONS)),
        finish="\n".join(finish),
    )
