"""Writes C or C++ functions with random signatures, and says what each call passes and returns."""

import random
from dataclasses import dataclass

PRELUDE = """
#include <stdbool.h>
#include <string.h>
enum colour { RED, GREEN = 5, BLUE = -3 };
struct pair { int a, b; };
struct floats { float a, b, c; };
struct mixed { double a; char b[3]; };
struct longs { long a; void *b; };
struct large { long a[3]; };
struct nested { struct { float a; } in; int bits : 5; double b; };
struct __attribute__((packed)) packed { char a; int b; };
struct __attribute__((aligned(32))) aligned { long a[4]; };
struct extended { long double a; };
union either { double a; long b; };
typedef float vector __attribute__((vector_size(16)));
typedef float _Complex narrow_complex;
typedef double _Complex wide_complex;
#ifdef __cplusplus
struct empty {};
struct derived : empty, pair { float c; };
struct destroyed { int a; ~destroyed() { __asm__ volatile(""); } };
struct copied { double a; copied() = default; copied(const copied &o) : a(o.a) {} };
struct defaulted { int a; defaulted() = default; defaulted(const defaulted &) = default; };
struct holder { destroyed in; };
template <class T> struct moved { T a; moved() = default; moved(moved &o) : a(o.a) {} };
typedef moved<long> templated;
typedef void (pair::*method)();
#define HIDE(type, value) ([] { static type volatile hidden = value; return hidden; }())
#else
#define HIDE(type, value) ({ static type volatile hidden = value; hidden; })
#endif
#define USE(type, value) do { static type volatile sink; sink = value; } while (0)
"""

INTEGERS = {
    "signed char": (8, True),
    "unsigned char": (8, False),
    "short": (16, True),
    "unsigned short": (16, False),
    "int": (32, True),
    "unsigned": (32, False),
    "long": (64, True),
    "unsigned long": (64, False),
}
SCALARS = [*INTEGERS, *"bool char float float double double double".split()]
SCALARS += ["long double", "__int128", "enum colour", "const char *", "void *"]
STRUCTS = "pair floats mixed longs large nested packed aligned extended".split()
AGGREGATES = [f"struct {name}" for name in STRUCTS]
AGGREGATES += ["union either", "vector", "narrow_complex", "wide_complex"]
PASSED_BY_REFERENCE = "destroyed copied holder templated".split()
CLASSES = "empty derived defaulted method".split() + PASSED_BY_REFERENCE


@dataclass
class Value:
    type: str
    literal: str = ""  # None for an aggregate.
    text: str = ""


def make_value(rng, type):
    if type in INTEGERS:
        bits, signed = INTEGERS[type]
        number = rng.getrandbits(bits) - (signed << bits - 1)
        return Value(type, f"({type}){number % 2**64}UL", str(number))
    if type == "__int128":
        high, low = rng.randrange(-(2**40), 2**40), rng.getrandbits(64)
        literal = f"((__int128){high}L * 0x100000000 * 0x100000000 + {low}UL)"
        return Value(type, literal, str((high << 64) + low))
    if type in ("float", "double", "long double"):
        text = str(rng.randrange(-4000, 4000) / 8)
        return Value(type, text, text)
    if type == "void *":
        text = hex(rng.randrange(1, 2**47))
        return Value(type, f"(void *){text}", text)
    choices = {
        "bool": ["true", "false"],
        "char": ["'a'", "'\\n'", "'\\377'"],
        "enum colour": ["RED", "GREEN", "BLUE"],
        "const char *": ['""', '"eight ch"', '"tab\\there"', f'"{"long " * 12}"'],
    }
    if type in choices:
        text = rng.choice(choices[type])
        return Value(type, text, text)
    return Value(type, None, "?" if type == "method" else "{...}")


class Function:
    """A `loose` one is static, and invites the optimiser to change how it is called."""

    def __init__(self, rng, name, aggregates, loose):
        def pick():
            return make_value(rng, rng.choice(aggregates if rng.random() < 0.25 else SCALARS))

        self.name, self.loose = name, loose
        self.parameters = [pick() for _ in range(rng.choice([1, 2, 3, 5, 8, 12, 20]))]
        self.result = pick() if rng.random() < 0.85 else None
        self.variadic = not loose and rng.random() < 0.15
        fates = ["use", "use", "constant", "ignore", "overwrite", "escape"] if loose else ["use"]
        self.fates = [rng.choice(fates) for _ in self.parameters]
        self.static = loose and rng.random() < 0.7
        self.keeps_result = not loose or rng.random() < 0.5
        self.rng = rng

    def expression(self, value, hidden=True):
        if value.literal is None:
            return f"some_{value.type.split()[-1]}"
        return f"HIDE({value.type}, {value.literal})" if hidden else value.literal

    def definition(self):
        lines = []
        for index, (value, fate) in enumerate(zip(self.parameters, self.fates)):
            if value.literal is None or fate == "ignore":
                continue
            if fate == "overwrite":
                others = [i for i, other in enumerate(self.parameters) if other.type == value.type]
                sources = [f"p{i}" for i in others] + [make_value(self.rng, value.type).literal]
                lines.insert(0, f"p{index} = {self.rng.choice(sources)};")
            if fate == "escape":
                lines.append(f"USE(void *, (void *)&p{index});")
            lines.append(f"USE({value.type}, p{index});")
        if self.result:
            lines.append(f"return {self.expression(self.result, self.rng.random() < 0.7)};")
        parameters = [f"{value.type} p{index}" for index, value in enumerate(self.parameters)]
        return (
            f"{'static' * self.static} __attribute__((noinline))"
            f" {self.result.type if self.result else 'void'}"
            f" {self.name}({', '.join(parameters + ['...'] * self.variadic)})"
            f" {{ __asm__ volatile(\"\" :: \"i\"(__LINE__)); {' '.join(lines)} }}"
        )

    def call(self):
        pairs = zip(self.parameters, self.fates)
        arguments = [self.expression(value, fate != "constant") for value, fate in pairs]
        call = f"{self.name}({', '.join(arguments + ['1', '2.0'] * self.variadic)})"
        used = self.result and self.result.literal and self.keeps_result
        return f"USE({self.result.type}, {call});" if used else f"{call};"


def generate(seed, cxx, count=60):
    """Returns the source, and the functions by name. Each is called once."""
    rng = random.Random(seed)
    aggregates = AGGREGATES + CLASSES * cxx
    functions = [Function(rng, f"f{index}", aggregates, index % 2) for index in range(count)]
    lines = [PRELUDE, *(f"{type} some_{type.split()[-1]};" for type in aggregates)]
    lines += [function.definition() for function in functions]
    lines += ["int main(void) {", *(function.call() for function in functions), "return 0; }"]
    return "\n".join(lines), {function.name: function for function in functions}
