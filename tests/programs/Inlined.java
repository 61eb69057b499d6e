/** The three small methods are inlined into the loop of run. */
public class Inlined {
    static final int SLOWDOWN = 1;

    static int steady(int x) {
        for (int i = 1; i < 20; i++) x = (x * 31 + i) % 100003;
        return x;
    }

    static int culprit(int x) {
        for (int i = 1; i < 5 * SLOWDOWN; i++) x = (x * 33 + i) % 100019;
        return x;
    }

    static int other(int x) {
        for (int i = 1; i < 20; i++) x = (x * 35 + i) % 100043;
        return x;
    }

    static int run(int x) {
        for (int turn = 0; turn < 2000; turn++) x = other(culprit(steady(x)));
        return x;
    }

    public static void main(String[] args) {
        int value = 1;
        for (int turn = 0; turn < 1000; turn++) value = run(value);
        System.out.println(value);
    }
}
