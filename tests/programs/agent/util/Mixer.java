package util;

public final class Mixer {
    private Mixer() {}

    public static int mix(int x) {
        return stir(x) + 1; // mix calls stir
    }

    static int stir(int x) {
        return (x * 33 + 7) % (x & 0x7fff | 3) + x / (x >>> 20 | 5); // stir works
    }
}
