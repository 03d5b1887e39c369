"""Arguments, progress and exit codes. Nothing heavy is imported until a command runs."""
