"""Finds the left ventricle and follows it through a scan."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from petkin._native import thread_count
from petkin._types import Floats, Progress
from petkin.cardiac.candidates import candidate_shells, final_shell, late_image, mask_shell
from petkin.cardiac.components import IMAGE_FWHM, Components, find_components
from petkin.cardiac.confidence import doubt
from petkin.cardiac.errors import HeartNotFoundError
from petkin.cardiac.grid import canonical, cube, shift_matrices, translated, with_data
from petkin.cardiac.guide import Guide
from petkin.cardiac.partial_volume import outside_share
from petkin.cardiac.phases import Phases, blank_frames, find_phases
from petkin.cardiac.pools import Region, left_cavity
from petkin.cardiac.shell import Shell, across
from petkin.cardiac.translations import Translations, first_shifts, refine_shifts
from petkin.cardiac.ventricle import Ventricle, sectors
from petkin.errors import InputError
from petkin.motion.result import Motion, PoseStatus
from petkin.scan import Scan, Volume

logger = logging.getLogger(__name__)

#: The heart is followed on a cube of this many voxels a side, this far apart, and this smooth.
WORK_GRID = 48, 4.0, 5.0


@dataclass(frozen=True, eq=False)
class Heart:
    #: As placed in the motion's reference frame.
    ventricle: Ventricle
    motion: Motion
    #: The wall's uptake without its blood, with the motion taken out.
    uptake: Volume
    #: Each frame's share in an image of the wall.
    late_weights: Floats

    @property
    def shifts(self) -> Floats:
        """(frames, 3): where the heart is in each frame, in mm from the reference frame."""
        return self.motion.transforms[:, :3, 3]

    def placed_in(self, shifts: Floats) -> Ventricle:
        """The ventricle where a series corrected by `shifts` would show it in its late frames."""
        return self.ventricle.moved(self.late_weights @ (self.shifts - shifts))


def find_heart(
    scan: Scan,
    guide: Guide | None = None,
    *,
    reference_frame: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Heart:
    """Outline the left ventricle and estimate its translation in every frame.

    The scan must show the first pass of the bolus and the uptake after it. The reference frame is
    the last by default. Raises `HeartNotFoundError` rather than give a doubtful outline.
    """
    count, guide, threads = len(scan.frames), guide or Guide(), thread_count(threads)
    reference = -1 if reference_frame is None else reference_frame
    if not -count <= reference < count:
        raise InputError(f"there is no frame {reference}: the scan has frames 0 to {count - 1}")
    reference %= count
    report = progress or (lambda _: None)
    # The same voxels in any order then give the same numbers.
    scan = canonical(scan)
    phases = find_phases(scan, threads=threads)
    mask = guide.myocardium
    masked = None if mask is None else mask_shell(canonical(mask), guide, threads=threads)
    middle = masked[0].centre if masked else phases.centre if guide.centre is None else guide.centre
    late = late_image(scan, phases, middle, reference, threads=threads)
    shells = [masked[0]] if masked else candidate_shells(late, phases, guide, threads=threads)
    report(0.3)

    refusals = []
    for shell in shells:
        try:
            work = cube(scan, shell.centre, *WORK_GRID, threads=threads)
            work.data[..., blank_frames(work.data)] = np.nan
            shifts = first_shifts(work, phases, shell, late, threads=threads)
            report(0.6)
            found = refine_shifts(work, shell, late, shifts, threads=threads)
            heart = _outlined(work, phases, shell, found, masked, guide, reference)
        except HeartNotFoundError as refusal:
            refusals.append(refusal)
        else:
            if len(poor := np.flatnonzero(found.status == PoseStatus.POOR_MATCH)):
                logger.warning("No shift makes these frames match the others: %s.", poor.tolist())
            report(1.0)
            return heart
    raise refusals[0]


def estimate_translations(
    scan: Scan,
    reference_frame: int | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Motion:
    """The motion of `find_heart`, which is `estimate_motion` with ``method="cardiac"``."""
    return find_heart(
        scan, reference_frame=reference_frame, threads=threads, progress=progress
    ).motion


def _outlined(
    work: Scan,
    phases: Phases,
    shell: Shell,
    found: Translations,
    masked: tuple[Shell, Volume] | None,
    guide: Guide,
    reference: int,
) -> Heart:
    """The final outline, on the aligned frames and in the reference frame's place."""
    affine = work.affine.copy()
    affine[:3, 3] += found.shifts[reference]
    aligned = with_data(work, translated(work, found.shifts, threads=1), affine)
    shell = shell.moved(found.shifts[reference])
    components = find_components(aligned, shell)
    images = components.images(aligned)
    uptake, pool = images[:2]
    shell, wall = masked or (final_shell(shell, uptake, pool, guide), uptake)
    if reason := doubt(shell, uptake, pool, components):
        if not guide.is_decisive:
            raise HeartNotFoundError(reason)
        logger.warning("The ventricle was placed as given, but %s.", reason)

    shell = shell.facing(_septum(shell, components))
    left = Region.from_mask(guide.left_blood) if guide.left_blood else left_cavity(shell)
    right = components.right[0] if components.right else None
    right = Region.from_mask(guide.right_blood) if guide.right_blood else right
    outside = None if masked else outside_share(shell, images, math.hypot(WORK_GRID[2], IMAGE_FWHM))
    ventricle = Ventricle(shell, *sectors(shell, wall, guide.myocardium), left, right, outside)
    return Heart(ventricle, _motion(found, ventricle, reference), uptake, phases.late_weights)


def _septum(shell: Shell, components: Components) -> Floats:
    """Towards the right ventricle or, if none is seen, where it lies in most patients."""
    usual = across(shell.axis, np.cross(shell.axis, [0, 0, 1]))
    if components.right is None:
        logger.warning("No right ventricle is seen, so the septum is placed by the patient's axes.")
        return usual
    seen = across(shell.axis, components.right[1])
    if seen @ usual < 0:
        logger.warning(
            "The right ventricle is on an unusual side. If the image is mirrored, "
            "the anterior and inferior walls are swapped."
        )
    return seen


def _motion(found: Translations, ventricle: Ventricle, reference: int) -> Motion:
    count = len(found.shifts)
    relative = np.kron(np.eye(count) - np.eye(count)[reference], np.eye(3))
    sd = np.sqrt(np.abs(np.sum(relative @ found.covariance * relative, axis=1))).reshape(-1, 3)
    points = np.c_[ventricle.surface.reshape(-1, 3), np.ones(ventricle.areas.size)]
    return Motion(
        shift_matrices(found.shifts - found.shifts[reference]),
        np.pad(sd, ((0, 0), (0, 3))),
        found.status,
        points.T * ventricle.areas.ravel() @ points / ventricle.areas.sum(),
        reference,
        "cardiac",
    )
