package hot;

final class Mixer {
    static long modulus = 998_244_353_000_039L;
    static int calls;

    static long mix(long value) {
        calls++;
        long rest = value % modulus % (modulus - 2) % (modulus - 4) % (modulus - 6); // HOT
        calls += (int) rest;
        return rest;
    }
}
