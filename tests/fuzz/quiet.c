/* Replaces gpuarbctl's notice(), whose messages would bury a target's own output. */

void __wrap_notice(const char *format, ...); /* NOLINT */

void __wrap_notice(const char *format, ...) /* NOLINT */
{
    (void)format;
}
