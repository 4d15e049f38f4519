#!/bin/sh
cat >Words.java <<END
import java.nio.file.*;
import java.util.*;
class Words {
    static int recurse() { return 1 + recurse(); }
    public static void main(String[] arguments) throws Exception {
        String[] words = Files.readString(Path.of(arguments[0])).split("[^a-z]+");
        System.out.println(Arrays.stream(words).parallel().distinct().count());
        try { recurse(); } catch (StackOverflowError error) { System.out.println(error); }
        System.gc();
    }
}
END
javac Words.java
java Words "$INPUTS/text"
