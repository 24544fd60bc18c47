"""Motion correction and rigid registration."""

from petkin.motion.result import Motion, PoseStatus

__all__ = ["Motion", "PoseStatus"]
