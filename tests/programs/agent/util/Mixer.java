package util;

public final class Mixer {
    private Mixer() {}

    public static long mix(long x) {
        return stir(x) + 1; // mix calls stir
    }

    static long stir(long x) {
        x = (x ^ x >>> 21) * 0x1234_5678_9ABC_DEF1L;
        x = (x ^ x >>> 7) * 0x0FED_CBA9_8765_4321L;
        x = (x ^ x >>> 13) * 0x1357_9BDF_0246_8ACFL;
        x = (x ^ x >>> 17) * 0x0123_4567_89AB_CDEFL;
        return x ^ x >>> 9;
    }
}
