package churn;

import java.nio.charset.StandardCharsets;
import support.Work;

/**
 * Loads, runs and unloads two classes in turn, which differ only in their names. So the memory of
 * one's methods and code goes to the other's. Each is only ever called by its own caller.
 */
public class Main {
    public static class Aaaa implements Runnable {
        static long sum;

        public void run() {
            for (int turn = 0; turn < 20_000; turn++) sum += sum % (turn + 1) + 1;
        }
    }

    static class Loader extends ClassLoader {
        Runnable define(String name) throws Exception {
            byte[] bytes = Main.class.getResourceAsStream("Main$Aaaa.class").readAllBytes();
            bytes = new String(bytes, StandardCharsets.ISO_8859_1).replace("Aaaa", name)
                    .getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void callAaaa(Runnable task) {
        Work.repeat(30, task);
    }

    static void callBbbb(Runnable task) {
        Work.repeat(30, task);
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = Integer.parseInt(arguments[0]); round > 0; round--) {
            callAaaa(new Loader().define("Aaaa"));
            System.gc();
            callBbbb(new Loader().define("Bbbb"));
            System.gc();
        }
    }
}
