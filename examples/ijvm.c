/* An interpreter for IJVM, the integer subset of JVM bytecode, with the JVM's arrays on the collector.
 *
 * It has no mark code and never frees: its operand stack and locals are C variables, which the collector
 * scans. It trusts its bytecode to be well formed, as a JVM does after verification.
 *
 *     cc examples/ijvm.c -Iinclude target/release/libtidemark.a -o ijvm && ./ijvm
 */
// env:
// env: TIDEMARK_VERIFY=1 TIDEMARK_STRESS=97
#include <stdio.h>
#include <stdlib.h>
#include <tidemark.h>

enum {
    BIPUSH = 0x10, SIPUSH = 0x11, ILOAD = 0x15, ALOAD = 0x19, IALOAD = 0x2e, AALOAD = 0x32,
    ISTORE = 0x36, ASTORE = 0x3a, IASTORE = 0x4f, AASTORE = 0x53, DUP = 0x59, IADD = 0x60,
    IINC = 0x84, IF_ICMPEQ = 0x9f, GOTO = 0xa7, IRETURN = 0xac, ARETURN = 0xb0,
    NEWARRAY = 0xbc, ANEWARRAY = 0xbd, ARRAYLENGTH = 0xbe,
    T_INT = 10 /* The operand of NEWARRAY. */
};

/* A 16-bit operand, high byte first. A branch counts from its own opcode. */
#define I16(n) (uint8_t)((uint16_t)(n) >> 8), (uint8_t)(n)

typedef struct array array;
typedef union { intptr_t number; array *array; } value;
struct array { int32_t length; value elements[]; };

static void check(bool holds, const char *otherwise) {
    if (!holds) {
        fprintf(stderr, "ijvm: %s\n", otherwise);
        exit(1);
    }
}

static array *new_array(void *(*allocate)(size_t), intptr_t length) {
    check(length >= 0, "negative array size");
    array *a = allocate(sizeof(array) + length * sizeof(value));
    check(a, "out of memory");
    a->length = length;
    for (intptr_t i = 0; i < length; i++) a->elements[i].number = 0; /* gc_malloc_atomic does not clear. */
    return a;
}

static array *not_null(value reference) {
    check(reference.array, "null array");
    return reference.array;
}

static value *element(value reference, value index) {
    check(index.number >= 0 && index.number < not_null(reference)->length, "index out of bounds");
    return &reference.array->elements[index.number];
}

static int16_t operand16(const uint8_t *pc) { return (int16_t)(pc[1] << 8 | pc[2]); }

/* The JVM's integers have 32 bits, and wrap. */
static int32_t add(intptr_t a, intptr_t b) { return (int32_t)(uint32_t)(a + b); }

static value run(const uint8_t *pc) {
    value locals[256] = {{0}}, stack[256] = {{0}}, *top = stack; /* `top` is the first free slot. */
    for (;;) {
        switch (*pc) {
        case BIPUSH:      top++->number = (int8_t)pc[1];                                    pc += 2; break;
        case SIPUSH:      top++->number = operand16(pc);                                    pc += 3; break;
        case ILOAD:
        case ALOAD:       *top++ = locals[pc[1]];                                           pc += 2; break;
        case ISTORE:
        case ASTORE:      locals[pc[1]] = *--top;                                           pc += 2; break;
        case DUP:         top[0] = top[-1], top++;                                          pc += 1; break;
        case IADD:        top--, top[-1].number = add(top[-1].number, top[0].number);       pc += 1; break;
        case IINC:        locals[pc[1]].number = add(locals[pc[1]].number, (int8_t)pc[2]);  pc += 3; break;
        case NEWARRAY:    top[-1].array = new_array(gc_malloc_atomic, top[-1].number);      pc += 2; break;
        case ANEWARRAY:   top[-1].array = new_array(gc_malloc, top[-1].number);             pc += 3; break;
        case ARRAYLENGTH: top[-1].number = not_null(top[-1])->length;                       pc += 1; break;
        case IALOAD:
        case AALOAD:      top--, top[-1] = *element(top[-1], top[0]);                       pc += 1; break;
        case IASTORE:
        case AASTORE:     top -= 3, *element(top[0], top[1]) = top[2];                      pc += 1; break;
        case IF_ICMPEQ:   top -= 2, pc += top[0].number == top[1].number ? operand16(pc) : 3;        break;
        case GOTO:        pc += operand16(pc);                                                       break;
        case IRETURN:
        case ARETURN:     return top[-1];
        default:          check(false, "unknown opcode");
        }
    }
}

static const uint8_t sum_of_doubles[] = {
    BIPUSH, 0, ISTORE, 0, BIPUSH, 0, ISTORE, 1,        /* sum = 0; i = 0;       */
    ILOAD, 1, BIPUSH, 5, IF_ICMPEQ, I16(18),           /* while (i != 5) {      */
    ILOAD, 1, DUP, IADD, ILOAD, 0, IADD, ISTORE, 0,    /*     sum += i + i;     */
    IINC, 1, 1, GOTO, I16(-19),                        /*     i++; }            */
    ILOAD, 0, IRETURN,                                 /* return sum;           */
};

static const uint8_t many_arrays[] = {
    BIPUSH, 0, ISTORE, 0, BIPUSH, 0, ISTORE, 1,        /* sum = 0; i = 0;       */
    ILOAD, 1, SIPUSH, I16(30000), IF_ICMPEQ, I16(34),  /* while (i != 30000) {  */
    SIPUSH, I16(500), NEWARRAY, T_INT, ASTORE, 2,      /*     a = new int[500]; */
    ALOAD, 2, BIPUSH, 7, ALOAD, 2, ARRAYLENGTH,        /*     a[7] = a.length;  */
    IASTORE, ALOAD, 2, BIPUSH, 7, IALOAD,              /*     sum += a[7];      */
    ILOAD, 0, IADD, ISTORE, 0,
    IINC, 1, 1, GOTO, I16(-36),                        /*     i++; }            */
    ILOAD, 0, IRETURN,                                 /* return sum;           */
};

static const uint8_t cycle[] = {
    BIPUSH, 1, ANEWARRAY, I16(0), ASTORE, 0,           /* a = new Object[1];    */
    BIPUSH, 1, ANEWARRAY, I16(0), ASTORE, 1,           /* b = new Object[1];    */
    ALOAD, 0, BIPUSH, 0, ALOAD, 1, AASTORE,            /* a[0] = b;             */
    ALOAD, 1, BIPUSH, 0, ALOAD, 0, AASTORE,            /* b[0] = a;             */
    ALOAD, 0, BIPUSH, 0, AALOAD, ARETURN,              /* return a[0];          */
};

int main(void) {
    enum { HEAP_LIMIT = 2 << 20, CYCLES = 100 };
    gc_set_heap_limit(HEAP_LIMIT);

    intptr_t sum = run(sum_of_doubles).number;
    printf("sum of i + i for i below 5: %d\n", (int)sum);
    check(sum == 20, "wrong sum");

    check(run(many_arrays).number == 30000 * 500, "wrong total length");
    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    printf("%d MB of arrays in a heap of %d MB\n", (int)(stats.allocated_bytes >> 20), HEAP_LIMIT >> 20);

    /* A stale word on the stack may keep the last cycle or two, so make many. */
    gc_weak *dropped[CYCLES];
    array *kept = run(cycle).array;
    for (int i = 0; i < CYCLES; i++) check((dropped[i] = gc_weak_new(run(cycle).array)), "out of memory");
    gc_weak *watched = gc_weak_new(kept->elements[0].array);
    gc_collect();
    int collected = 0;
    for (int i = 0; i < CYCLES; i++) collected += !gc_weak_get(dropped[i]);
    printf("%d of %d dropped cycles collected\n", collected, CYCLES);
    check(collected > CYCLES * 9 / 10, "dropped cycles were kept");
    check(gc_weak_get(watched) == kept->elements[0].array, "a live cycle was collected");
}
