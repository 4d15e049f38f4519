package hot;

import support.Work;

/** Nearly all of its time goes to one line, which is inlined twice over from another file. */
public class Main {
    static long state = 1;

    static long scramble(long value, int turn) {
        return Mixer.mix(value * 0x9e37_79b9_7f4a_7c15L + turn); // CALLS mix
    }

    static void batch() {
        long value = state;
        for (int turn = 0; turn < 20_000; turn++) {
            value = scramble(value, turn); // CALLS scramble
        }
        state = value;
    }

    public static void main(String[] arguments) throws Exception {
        Work.serve(arguments, Main::batch);
    }
}
