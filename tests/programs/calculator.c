/* Compiles and runs arithmetic, with the shapes of code that optimisers treat differently: a
 * switch, computed gotos, recursion, tail calls, a cold path, varargs, alloca and callbacks. */
#include "tally.h"

#include <alloca.h>
#include <stdarg.h>

enum opcode {
    PUSH,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    NEGATE,
    HALT,
    OPEN,
    CLOSE
};

struct instruction {
    enum opcode opcode;
    long operand;
};

struct compiler {
    const char *text;
    struct instruction token, code[128];
    size_t length;
};

struct moments {
    long double mean;
    double squares;
    long count;
};

static __thread int complaints;

TRACED __attribute__((cold)) long complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    return ++complaints;
}

TRACED bool is_digit(char letter)
{
    BARRIER();
    return letter >= '0' && letter <= '9';
}

TRACED void scan_number(struct compiler *compiler)
{
    compiler->token = (struct instruction){PUSH, 0};
    while (CALL(is_digit)(*compiler->text))
        compiler->token.operand = compiler->token.operand * 10 + *compiler->text++ - '0';
}

TRACED void scan(struct compiler *compiler)
{
    switch (*compiler->text++) {
    case '(':
        compiler->token.opcode = OPEN;
        break;
    case ')':
        compiler->token = (struct instruction){CLOSE, 1};
        break;
    case '*':
        compiler->token.opcode = MULTIPLY;
        break;
    case '+':
        compiler->token = (struct instruction){ADD, 2};
        break;
    case '-':
        compiler->token.opcode = SUBTRACT;
        break;
    case '/':
        compiler->token = (struct instruction){DIVIDE, 3};
        break;
    case '.':
        compiler->token.opcode = HALT;
        break;
    default:
        compiler->text--;
        CALL(scan_number)(compiler);
    }
}

TRACED void emit(struct compiler *compiler, enum opcode opcode, long operand)
{
    compiler->code[compiler->length++] = (struct instruction){opcode, operand};
}

TRACED void parse_sum(struct compiler *compiler);

TRACED void parse_factor(struct compiler *compiler)
{
    struct instruction token = compiler->token;
    CALL(scan)(compiler);
    if (token.opcode == OPEN) {
        CALL(parse_sum)(compiler);
        CALL(scan)(compiler);
    } else if (token.opcode == SUBTRACT) {
        CALL(parse_factor)(compiler);
        CALL(emit)(compiler, NEGATE, 0);
    } else {
        CALL(emit)(compiler, PUSH, token.operand);
    }
}

TRACED void parse_product(struct compiler *compiler)
{
    CALL(parse_factor)(compiler);
    for (enum opcode sign; (sign = compiler->token.opcode) == MULTIPLY || sign == DIVIDE;) {
        CALL(scan)(compiler);
        CALL(parse_factor)(compiler);
        CALL(emit)(compiler, sign, 0);
    }
}

TRACED void parse_sum(struct compiler *compiler)
{
    CALL(parse_product)(compiler);
    for (enum opcode sign; (sign = compiler->token.opcode) == ADD || sign == SUBTRACT;) {
        CALL(scan)(compiler);
        CALL(parse_product)(compiler);
        CALL(emit)(compiler, sign, 0);
    }
}

TRACED long divide(long dividend, long divisor)
{
    if (!divisor)
        return dividend + CALL(complain)("%ld / 0, at %.1f\n", dividend, 0.5 * complaints);
    return dividend / divisor;
}

TRACED long run(const struct instruction *code, size_t length)
{
    static void *const labels[] = {&&push, &&add, &&subtract, &&multiply, &&div, &&negate, &&halt};
    long *top = memset(alloca((length + 2) * sizeof *top), 0, (length + 2) * sizeof *top);
    top++;
    goto *labels[code->opcode];
push:
    *++top = code->operand;
    goto *labels[(++code)->opcode];
add:
    top[-1] += top[0];
    goto pop;
subtract:
    top[-1] -= top[0];
    goto pop;
multiply:
    top[-1] *= top[0];
    goto pop;
div:
    top[-1] = CALL(divide)(top[-1], top[0]);
pop:
    top--;
    goto *labels[(++code)->opcode];
negate:
    *top = -*top;
    goto *labels[(++code)->opcode];
halt:
    return *top;
}

TRACED long evaluate(const char *text)
{
    static struct compiler compiler;
    compiler = (struct compiler){.text = text};
    CALL(scan)(&compiler);
    CALL(parse_sum)(&compiler);
    CALL(emit)(&compiler, HALT, 0);
    return CALL(run)(compiler.code, compiler.length);
}

TRACED int by_value(const void *left, const void *right)
{
    ENTERED();
    long a = *(const long *)left, b = *(const long *)right;
    return (a > b) - (a < b);
}

TRACED struct moments add_sample(struct moments so_far, double sample)
{
    BARRIER();
    so_far.mean += (sample - so_far.mean) / (long double)++so_far.count;
    so_far.squares += sample * sample;
    return so_far;
}

TRACED __attribute__((noreturn)) void finish(struct moments moments, long median)
{
    printf("mean %.3Lf, squares %.0f, median %ld\n", moments.mean, moments.squares, median);
    exit(complaints);
}

TRACED __attribute__((constructor)) void greet(void)
{
    ENTERED();
    puts("calculator");
}

int main(void)
{
    long results[60];
    struct moments moments = {0};
    for (int i = 0; i < (int)LENGTH(results); i++) {
        char text[80];
        snprintf(text, sizeof text, "(%d+7)*-(3-%d)/(%d-(2*--1))+%d..", i, i % 7, i % 20, i * i);
        results[i] = CALL(evaluate)(text);
        moments = CALL(add_sample)(moments, (double)results[i]);
    }
    qsort(results, LENGTH(results), sizeof *results, by_value);
    CALL(finish)(moments, results[LENGTH(results) / 2]);
}
