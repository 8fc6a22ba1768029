"""The faults that a user can mend. Each message names the cause and what to do."""


class CztrendError(Exception):
    """A log, a configuration or an option is wrong. Shown without a traceback."""


class ModelError(CztrendError):
    """A model or checkpoint cannot be trusted."""


class LinkError(CztrendError):
    """A broker or PLC cannot be reached just now. The service retries; one-off commands stop."""
