"""How the lab says that it cannot go on."""


class Unavailable(Exception):
    """This machine lacks something that the lab needs. The text says what to do about it."""


class LabError(Exception):
    """A host or a command did not do what was expected of it."""
