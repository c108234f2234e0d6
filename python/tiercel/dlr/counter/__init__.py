"""Where DLR keeps its usage reports. Tiercel makes none."""

from tiercel.dlr.counter import phone_home

__all__ = ["phone_home"]
