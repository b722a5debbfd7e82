import java.util.List;
import java.util.stream.IntStream;

/** A parallel stream that makes garbage, and null pointers in compiled code. */
public class Streams {
    static int collatzSteps(long number) {
        int steps = 0;
        for (; number != 1; steps++) {
            number = number % 2 == 0 ? number / 2 : 3 * number + 1;
        }
        return steps;
    }

    static int lengthOf(String text) {
        try {
            return text.length();
        } catch (NullPointerException missing) {
            return -1;
        }
    }

    public static void main(String[] arguments) {
        List<String> steps = IntStream.range(1, 100_000).parallel().mapToObj(n -> Integer.toString(collatzSteps(n))).toList();
        System.gc();
        int total = 0;
        for (int i = 0; i < steps.size(); i++) {
            total += lengthOf(i % 30_000 == 29_999 ? null : steps.get(i));
        }
        System.out.println(total);
    }
}
