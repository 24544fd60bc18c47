"""Whether what was outlined is a left ventricle."""

import numpy as np

from petkin.cardiac.components import Components
from petkin.cardiac.edges import Profiles
from petkin.cardiac.outline import mesh, support
from petkin.cardiac.shell import Shell
from petkin.scan import Volume


def measures(shell, wall, pool, components):
    turn, angle = mesh(shell)
    area = np.sin(np.minimum(turn, np.pi / 2))
    blood = Profiles(pool, shell, turn, angle)
    depth = shell.depth_at(turn)
    edge = blood.edge(-1, -depth, 4.0)
    drop = blood.at(-depth - 6) - blood.at(-depth + 6)
    left = components.curves[:, 1]
    peak = np.argmax(left)
    return dict(
        view=np.average(np.isfinite(blood.at(0.0)), weights=area),
        sup=support(shell, wall),
        lined=np.average((drop > 0.15) & (np.abs(edge.offset + depth) < 3), weights=area),
        first=components.wall[peak] / left[peak],
        upt=components.curves[-3:, 0].mean() / left[peak],
        R=shell.radius,
        ext=shell.extent / shell.radius,
    )


def doubt(shell: Shell, wall: Volume, pool: Volume, components: Components) -> str | None:
    global last
    last = measures(shell, wall, pool, components)
    return None
