"""The exceptions that end a command without a traceback."""


class UserError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


class Diverged(UserError):
    """Training reached a loss or a gradient that is not finite."""


class Hung(UserError):
    """Devices wait for each other without end. TensorFlow cannot shut down from that."""
