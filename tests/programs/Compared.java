import java.util.function.IntUnaryOperator;

/** Three lambdas take turns at one call site. */
public class Compared {
    static final int SLOWDOWN = 1;
    static final int ROUNDS = 200000;

    public static void main(String[] args) {
        IntUnaryOperator[] steps = {
            x -> {
                for (int i = 1; i < ROUNDS; i++) x = (x * 31 + x % i) & 0xffff;
                return x;
            },
            x -> {
                for (int i = 1; i < ROUNDS * SLOWDOWN; i++) x = (x * 33 + x % i) & 0xffff;
                return x;
            },
            x -> {
                for (int i = 1; i < ROUNDS; i++) x = (x * 35 + x % i) & 0xffff;
                return x;
            },
        };
        int value = 1;
        for (int turn = 0; turn < 300; turn++) value = steps[turn % steps.length].applyAsInt(value) + 1;
        System.out.println(value);
    }
}
