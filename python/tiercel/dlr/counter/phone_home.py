"""Programs for DLR call this to switch its usage reports off."""


class PhoneHome:
    @staticmethod
    def disable_feature() -> None:
        """Does nothing, because Tiercel has no telemetry."""
