/* The native method of Main.java. */
#include <stdint.h>

/* These few slots of JNI's table spare the build a JDK's headers. */
enum {
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_INT_METHOD = 129
};

typedef void *const *const jni;

int32_t Java_chains_Main_cross(jni *env, void *holder, int32_t spins);

__attribute__((noinline)) static int32_t spin_in_c(int32_t spins)
{
    volatile int32_t sum = 0;
    while (spins--)
        sum += spins;
    return sum;
}

int32_t Java_chains_Main_cross(jni *env, void *holder, int32_t spins)
{
    void *(*find)(jni *, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
    int32_t (*call)(jni *, void *, void *, ...) = (*env)[CALL_STATIC_INT_METHOD];
    return 1 + call(env, holder, find(env, holder, "callBack", "(I)I"), spin_in_c(spins));
}
