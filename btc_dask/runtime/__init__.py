"""Where tasks run, on threads or a Client: progress, stalls and a worker's memory."""
