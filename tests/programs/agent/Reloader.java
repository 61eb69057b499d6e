import java.io.File;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Runs the class Job from the folder 1, redefines it from 2, unloads it, and runs that of 3. */
public final class Reloader {
    private static Instrumentation instrumentation;

    private Reloader() {}

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static Runnable load(String folder) throws Exception {
        ClassLoader loader = new URLClassLoader(new URL[] {new File(folder).toURI().toURL()}, null);
        return (Runnable) loader.loadClass("Job").getConstructor().newInstance();
    }

    /** The pause lets the JVM tell its agents of what it compiled. */
    static void run(Runnable job) throws Exception {
        job.run();
        Thread.sleep(100);
    }

    static WeakReference<Class<?>> runAndRedefine() throws Exception {
        Runnable job = load("1");
        run(job);
        byte[] second = Files.readAllBytes(Paths.get("2/Job.class"));
        instrumentation.redefineClasses(new ClassDefinition(job.getClass(), second));
        run(job);
        return new WeakReference<>(job.getClass());
    }

    public static void main(String[] args) throws Exception {
        WeakReference<Class<?>> first = runAndRedefine();
        for (int i = 0; i < 20 && first.get() != null; i++) {
            System.gc();
        }
        System.out.println(first.get() == null ? "unloaded" : "still loaded");
        run(load("3"));
    }
}
