"""The program whose functions the tests replace, and the library that they load into it."""

LAYOUTS = {
    "lazy": ("gcc -O2", ""),
    "unoptimised": ("gcc -O0", ""),
    "small": ("clang -Os", ""),
    "no_plt": ("gcc -O2", "-fno-plt -Wl,-z,now"),
    "no_plt_clang": ("clang -O2", "-fno-plt"),
    "no_pie": ("gcc -O2", "-fno-pie -no-pie"),
    "ibt": ("gcc -O2", "-fcf-protection -Wl,-z,ibtplt"),
    "exported": ("gcc -O2", "-rdynamic"),
    "musl": ("musl-gcc -O2", ""),
    "static": ("gcc -O2", "-static"),
}
DYNAMIC = [layout for layout in LAYOUTS if layout != "static"]
# So that atoi and strlen are called, and not expanded.
PLAIN = "-g -pthread -fno-builtin -D__NO_INLINE__"


def make_program(build, layout="lazy"):
    compiler, flags = LAYOUTS[layout]
    return build("replaced.c", f"{PLAIN} {flags}", compiler)


def make_library(build, flags="", compiler="gcc -O2"):
    return build("replacements.c", f"{PLAIN} -shared -fPIC {flags}", compiler, "libfix.so")
