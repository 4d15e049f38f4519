"""Writes unpadded assembly functions, and works out their calls by interpreting them.

The functions share eax, edx and the carry flag, which are live everywhere, and burn fuel in esi for
each backward branch. The program prints a value that depends on every instruction run, which shows
that the interpreter took the same path as the processor.

A function is a list of (operation, operand). A branch's operand is an index in that list, and a
call's or tail jump's is the number of a function.
"""

from collections import Counter

FUEL = 6
MASK = 0xFFFFFFFF
CONSTANT = 0x9E3779B9

# Each maps (eax, edx, carry) to the same.
PLAIN = {
    "nop": lambda a, d, c: (a, d, c),
    "cmc": lambda a, d, c: (a, d, 1 - c),
    "xchg %eax, %edx": lambda a, d, c: (d, a, c),
    "inc %eax": lambda a, d, c: (a + 1, d, c),
    "rol %eax": lambda a, d, c: (a << 1 | a >> 31, d, a >> 31),
    "adc %edx, %eax": lambda a, d, c: (a + d + c, d, (a + d + c) >> 32),
    "lea 5(%rax,%rdx,2), %edx": lambda a, d, c: (a, 5 + a + 2 * d, c),
    "add constant(%rip), %eax": lambda a, d, c: (a + CONSTANT, d, (a + CONSTANT) >> 32),
}

PICK = "mov %eax, %edi; and $3, %edi; lea {table}(%rip), %r8; "
TEMPLATES = {
    "ret": "ret",
    "jc": "jc {label}",
    "jmp": "jmp {label}",
    "loop": "dec %esi; jg {label}",
    "offsets": PICK + "movslq (%r8,%rdi,4), %rdi; add %r8, %rdi; clc; jmp *%rdi",
    "addresses": PICK + "jmp *(%r8,%rdi,8)",
    "call": "call f{n}",
    "call_slot": "call *generated + 8 * {n}(%rip)",
    "call_rbx": "call *%rbx",  # Always function 0.
    "tail": "jmp f{n}",
    "tail_slot": "jmp *generated + 8 * {n}(%rip)",
    "tail_if": "jc f{n}",
    "tail_back": "dec %esi; jg f{n}",
}

PROLOGUE = f"""
#include "assembly.inc"
function enter
    push %rbx
    .cfi_adjust_cfa_offset 8
    lea f0(%rip), %rbx
    mov %esi, %eax
    mov %esi, %edx
    mov ${FUEL}, %esi
    clc
    call *%rdi
    adc %edx, %eax
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
end enter
    .p2align 4
"""


def random_function(random, number, count):
    """Calls and unfuelled jumps go only to lower numbers, so that everything ends."""
    length = random.choice([0, 0, 1, 1, 2, 3, 5, 8, 14, 30])
    body = []
    for at in range(length):
        ahead = range(at + 1, length + 1)
        choices = [(random.choice(list(PLAIN)), None)] * 8
        choices += [("jc", random.choice(ahead))] * 3
        choices += [("jmp", random.choice(ahead)), ("ret", None)]
        choices += [("loop", random.choice([0, random.randint(0, at)]))]
        if random.random() < 0.4:
            choices += [(random.choice(["offsets", "addresses"]), random.choices(ahead, k=4))]
        if number:
            kind = random.choice(["call", "call", "call_slot", "tail_if"])
            choices += [(kind, random.randrange(number))] * 2 + [("call_rbx", 0)]
            other = random.randrange(count)
            choices += [("tail_back", other)] * (other != number)
        body.append(random.choice(choices))
    if number and random.random() < 0.3:
        return body + [(random.choice(["tail", "tail", "tail_slot"]), random.randrange(number))]
    return body + [("ret", None)]


def packed_function(size):
    filler = {1: [], 2: ["cmc"], 3: ["inc %eax"], 4: ["rol %eax", "cmc"]}[size]
    return [(operation, None) for operation in filler + ["ret"]]


def function_text(number, body):
    lines = [f"function f{number}"]
    for at, (operation, operand) in enumerate(body):
        here = f".L{number}_{at}"
        text = TEMPLATES.get(operation, operation)
        fields = {"label": f".L{number}_{operand}", "n": operand, "table": f"{here}_table"}
        lines.append(f"{here}: {text.format(**fields)}")
        if operation in ("offsets", "addresses"):
            section, entry = (
                (".rodata", f".long .L{number}_{{}} - {here}_table")
                if operation == "offsets"
                else (".data", f".quad .L{number}_{{}}")
            )
            lines += [f".pushsection {section}", ".balign 8", f"{here}_table:"]
            lines += [entry.format(target) for target in operand] + [".popsection"]
    return "\n".join(lines + [f"end f{number}", ""])


def program_text(functions, layout, rounds):
    """Links with generated_main.c. `layout` orders the functions' numbers by address."""
    table = "".join(f".quad f{number}\n" for number in range(len(functions)))
    return (
        PROLOGUE
        + "".join(function_text(number, functions[number]) for number in layout)
        + ".data\n.globl generated, generated_rounds\n.balign 8\n"
        + f"generated:\n{table}.quad 0\n"
        + f"generated_rounds: .long {rounds}\nconstant: .long {CONSTANT}\n"
    )


class Interpreter:
    """Leaves `value` as the program prints it, and `callers` as a trace without `untraced` has.

    The caller is None after a jump out of an untraced function, which no hook can tell from a
    return and another call.
    """

    def __init__(self, functions, rounds, untraced):
        self.functions, self.untraced = functions, untraced
        self.callers = {f"f{number}": Counter() for number in range(len(functions))}
        self.value = 1
        for number in list(range(len(functions))) * rounds:
            self.eax = self.edx = (self.value * 1664525 + 1013904223) & MASK
            self.carry, self.fuel = 0, FUEL
            self.call("enter", number)
            self.value = (self.eax + self.edx + self.carry) & MASK

    def is_taken(self, operation):
        if operation in ("loop", "tail_back"):
            self.fuel -= 1
            return self.fuel > 0
        return self.carry or operation not in ("jc", "tail_if")

    def call(self, caller, number, seen=True):
        name = f"f{number}"
        if name in self.untraced:
            name = caller
        else:
            self.callers[name][caller if seen else None] += 1
        at = 0
        while True:
            operation, operand = self.functions[number][at]
            at += 1
            if operation in PLAIN:
                eax, edx, self.carry = PLAIN[operation](self.eax, self.edx, self.carry)
                self.eax, self.edx = eax & MASK, edx & MASK
            elif operation == "ret":
                return
            elif operation in ("offsets", "addresses"):
                at, self.carry = operand[self.eax & 3], 0
            elif operation.startswith("call"):
                self.call(name, operand)
            elif self.is_taken(operation):
                if operation.startswith("tail"):
                    return self.call(name, operand, f"f{number}" not in self.untraced)
                at = operand
