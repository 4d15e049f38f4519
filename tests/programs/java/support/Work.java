package support;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/** Sizes work in CPU time. */
public final class Work {
    public static void repeat(long milliseconds, Runnable round) {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + milliseconds * 1_000_000;
        do {
            round.run();
        } while (threads.getCurrentThreadCpuTime() < end);
    }

    /** The arguments are MILLISECONDS, or --rounds COUNT. With none, each line of input is a time. */
    public static void serve(String[] arguments, Runnable round) throws IOException {
        if (arguments.length == 2) {
            for (int left = Integer.parseInt(arguments[1]); left > 0; left--) round.run();
            return;
        }
        if (arguments.length == 1) {
            repeat(Long.parseLong(arguments[0]), round);
            System.out.println("done");
            return;
        }
        var input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            repeat(Long.parseLong(line), round);
            System.out.println("done");
        }
    }
}
