package hot;

/** Each slow line is amid an expression, so the optimising compiler drops its position. */
public class Formulas {
    static double root(double x) {
        double y = x + 3;
        double z = Math.sqrt(9 / Math.sqrt(y)) / y; // ROOT
        return z + 1;
    }

    static long quotient(long x, long by) {
        long sum = x + Long.MAX_VALUE / 2;
        long part = sum / by; // QUOTIENT
        return part + 1;
    }

    static double roots(double x) {
        for (long i = 0; i < 10_000; i++) {
            x = root(x);
        }
        return x;
    }

    static long quotients(long x, long by) {
        for (int i = 0; i < 10_000; i++) {
            x = quotient(x, by);
        }
        return x;
    }

    public static void main(String[] arguments) {
        double x = 1;
        long y = 1;
        for (int round = 0; round < 4000; round++) {
            x = round % 2 == 0 ? roots(x) : x;
            y = quotients(y, round + 3);
        }
        System.out.println(x + y);
    }
}
