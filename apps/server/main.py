"""The file in which MONAI Label looks for an app."""

from boxnet.apps.server.application import BoxNetApp

__all__ = ["BoxNetApp"]
