import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Allocation, hashing and sorting: under a second of work, enough to reach both JIT compilers. */
public class Mixed {
    private Mixed left;
    private Mixed right;

    static Mixed tree(int depth) {
        Mixed node = new Mixed();
        if (depth > 0) {
            node.left = tree(depth - 1);
            node.right = tree(depth - 1);
        }
        return node;
    }

    int size() {
        return left == null ? 1 : 1 + left.size() + right.size();
    }

    public static void main(String[] arguments) {
        int nodes = 0;
        for (int i = 0; i < 100; i++) {
            nodes += tree(15).size();
        }
        Map<String, Integer> counts = new HashMap<>();
        for (int i = 0, x = 1; i < 500_000; i++) {
            x = x * 1103515245 + 12345;
            counts.merge("k" + Math.floorMod(x, 100_000), 1, Integer::sum);
        }
        List<String> keys = new ArrayList<>(counts.keySet());
        keys.sort(null);
        System.out.println(nodes + " " + keys.size() + " " + keys.get(7));
    }
}
