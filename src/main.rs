fn main() -> std::process::ExitCode {
    setpoint::main()
}
