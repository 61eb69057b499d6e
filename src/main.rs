fn main() -> std::process::ExitCode {
    jitinject::cli::main()
}
