package chains;

import java.lang.reflect.Method;
import java.util.function.IntUnaryOperator;
import support.Work;

/**
 * Makes short calls of many kinds, so that samples often land between two frames. Before that, each
 * innermost method prints its stack as the JVM sees it.
 */
public class Main {
    static boolean printing;
    static int sink;
    static Object kept;
    static final int[] FROM = new int[256], TO = new int[256];
    static final Shape[] SHAPES = {new Square(), new Circle(), new Line(), new Dot()};
    static final IntUnaryOperator LAMBDA = value -> leaf(value) + 1;
    static Method reflected;

    interface Shape {
        int area(int size);
    }

    static class Square implements Shape {
        public int area(int size) {
            return leaf(size) * size;
        }
    }

    static class Circle implements Shape {
        public int area(int size) {
            return many(size, 1, 2, 3, 4, 5, 6, 7, 8.5, 9);
        }
    }

    static class Line implements Shape {
        public synchronized int area(int size) {
            return recurse(size & 3);
        }
    }

    static class Dot implements Shape {
        public int area(int size) {
            return LAMBDA.applyAsInt(size);
        }
    }

    static void print() {
        var line = new StringBuilder();
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            line.insert(0, frame.getClassName() + "." + frame.getMethodName() + ":"
                    + Math.max(frame.getLineNumber(), 0) + " ");
        }
        System.out.println(line);
    }

    static int leaf(int value) {
        if (printing) print();
        return sink += value;
    }

    static int many(int a, int b, int c, int d, int e, int f, int g, long h, double i, int j) {
        return leaf(a + b + c + d + e + f + g + (int) h + (int) i + j);
    }

    static int recurse(int depth) {
        if (depth == 0) return leaf(1);
        return 1 + recurse(depth - 1);
    }

    static void dispatch(int turns) {
        for (int turn = 0; turn < turns; turn++) {
            sink += SHAPES[turn >> 2 & 3].area(turn);
        }
    }

    static void copy(int turns) {
        for (int turn = 0; turn < turns; turn++) {
            System.arraycopy(FROM, turn & 7, TO, 0, 200 + leaf(0) % 2);
            kept = new long[40 + (turn & 63)];
        }
    }

    static void fail() {
        leaf(2);
        throw new IllegalStateException();
    }

    static void survive(int turns) {
        for (int turn = 0; turn < turns; turn++) {
            try {
                fail();
            } catch (IllegalStateException expected) {
                sink++;
            }
        }
    }

    /** Spins in C, and then calls {@link #callBack}. */
    static native int cross(int spins);

    static int callBack(int value) {
        return leaf(value);
    }

    static void crossOften(int turns) {
        for (int turn = 0; turn < turns; turn++) {
            sink += cross(1500);
        }
    }

    static void reflect(int turns) {
        try {
            for (int turn = 0; turn < turns; turn++) {
                reflected.invoke(null, turn);
            }
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
    }

    static void round() {
        int scale = printing ? 1 : 100;
        dispatch(16 * scale * (printing ? 1 : 10));
        copy(printing ? 1 : 2000);
        survive(printing ? 1 : 30);
        crossOften(scale);
        reflect(scale);
    }

    public static void main(String[] arguments) throws Exception {
        System.load(System.getProperty("library"));
        reflected = Main.class.getDeclaredMethod("callBack", int.class);
        printing = true;
        round();
        printing = false;
        Work.serve(arguments, Main::round);
    }
}
