/* A program whose function `embedded` a dump can list, as V8's lists the builtins in its binary. */

enum { TURNS = 20000000 };

static volatile long counter;

__attribute__((noipa)) static void embedded(void) {
    for (counter = 0; counter < TURNS; counter++) {
    }
}

__attribute__((noipa)) static void above(void) {
    for (counter = TURNS; counter > 0; counter--) {
    }
}

int main(void) {
    above();
    embedded();
    above();
    return 0;
}
