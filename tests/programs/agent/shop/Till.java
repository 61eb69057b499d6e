package shop;

import util.Mixer;

/** Spends its time in methods that are inlined three deep. It waits for input if it has two arguments. */
public final class Till {
    static long result;

    private Till() {}

    static long price(long x) {
        return Mixer.mix(x) ^ x; // price calls mix
    }

    static long total(long x) {
        for (int i = 0; i < 1000; i++) {
            x = price(x + i); // total calls price
        }
        return x;
    }

    public static void main(String[] args) throws Exception {
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
            result = total(result);
        }
        if (args.length > 1) {
            System.out.println("ready");
            System.in.read();
        }
    }
}
