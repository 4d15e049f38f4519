/* llvm [FUNCTIONS]: optimises a generated module and compiles it for two processors. The C
 * interface keeps this driver the same across versions; all that it calls is C++. */
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "pinned.h"
#include "workload.h"

/* A loop over an array, with a branch, a chain of arithmetic and a call to an earlier function. */
static void write_function(FILE *out, long index, uint64_t *random)
{
    static const char *const operations[] = {"add", "mul", "xor", "sub", "or", "and"};
    enum {
        STEPS = 12
    };
    fprintf(out,
            "define i64 @f%ld(i64* %%array, i64 %%count) {\n"
            "entry:\n"
            "  %%sum = alloca i64\n"
            "  store i64 %ld, i64* %%sum\n"
            "  br label %%loop\n"
            "loop:\n"
            "  %%i = phi i64 [0, %%entry], [%%next, %%latch]\n"
            "  %%slot = getelementptr i64, i64* %%array, i64 %%i\n"
            "  %%v0 = load i64, i64* %%slot\n"
            "  %%v1 = load i64, i64* %%sum\n",
            index, index);
    for (unsigned step = 2; step <= STEPS; step++) {
        const char *operation = operations[next_random(random) % 6];
        fprintf(out, "  %%v%u = %s i64 %%v%u, %%v%u\n", step, operation, step - 1,
                next_random(random) % (step - 1));
    }
    fprintf(out,
            "  %%large = icmp ugt i64 %%v%d, %u\n"
            "  br i1 %%large, label %%update, label %%latch\n"
            "update:\n"
            "  %%part = udiv i64 %%v%d, %ld\n"
            "  store i64 %%part, i64* %%sum\n"
            "  br label %%latch\n"
            "latch:\n"
            "  %%next = add i64 %%i, 1\n"
            "  %%more = icmp ult i64 %%next, %%count\n"
            "  br i1 %%more, label %%loop, label %%done\n"
            "done:\n"
            "  %%total = load i64, i64* %%sum\n"
            "  %%result = call i64 @f%ld(i64* %%array, i64 %%total)\n"
            "  ret i64 %%result\n"
            "}\n",
            STEPS, next_random(random), STEPS, index + 2, index / 2);
}

CALLED LLVMModuleRef generate_module(LLVMContextRef context, long functions)
{
    char *text = NULL, *error = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        die("out of memory");
    uint64_t random = 1;
    fputs("declare i64 @f0(i64*, i64)\n", out);
    for (long i = 1; i <= functions; i++)
        write_function(out, i, &random);
    if (fclose(out))
        die("out of memory");

    LLVMModuleRef module = NULL;
    LLVMMemoryBufferRef source = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, size, "generated");
    free(text);
    if (LLVMParseIRInContext(context, source, &module, &error))
        die(error);
    return module;
}

CALLED void compile_for(const char *triple, long functions)
{
    char *error = NULL;
    LLVMTargetRef target = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, &error))
        die(error);
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = generate_module(context, functions);
    LLVMSetTarget(module, triple);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef failure = LLVMRunPasses(module, "default<O2>", machine, options);
    if (failure)
        die(LLVMGetErrorMessage(failure));
    LLVMMemoryBufferRef assembly = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &error, &assembly))
        die(error);
    fwrite(LLVMGetBufferStart(assembly), 1, LLVMGetBufferSize(assembly), stdout);

    LLVMDisposeMemoryBuffer(assembly);
    LLVMDisposePassBuilderOptions(options);
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
}

CALLED void run_workload(long functions)
{
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    compile_for("x86_64-linux-gnu", functions);
    compile_for("aarch64-linux-gnu", functions);
}

int main(int argc, char **argv)
{
    long functions = count_argument(argc, argv, 1, 20);
    if (functions)
        run_pinned(run_workload, functions);
    return 0;
}
