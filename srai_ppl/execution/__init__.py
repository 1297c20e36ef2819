"""Running independent tasks on threads or workers, with progress and cancellation."""
