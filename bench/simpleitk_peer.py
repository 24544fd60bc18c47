"""Frame-by-frame registration with SimpleITK, as well as we could tune it."""

import numpy as np
import SimpleITK as sitk

LPS = np.diag([-1.0, -1, 1, 1])


def itk_image(data, affine):
    image = sitk.GetImageFromArray(np.ascontiguousarray(data.T, np.float32))
    matrix = LPS @ affine
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetOrigin(matrix[:3, 3])
    image.SetDirection((matrix[:3, :3] / spacing).ravel())
    return image


def ras_matrix(transform):
    origin = np.array(transform.TransformPoint((0, 0, 0)))
    matrix = np.eye(4)
    matrix[:3] = np.c_[np.reshape(transform.GetMatrix(), (3, 3)), origin]
    return LPS @ matrix @ LPS


def register(fixed, moving, start, sigmas=(4, 1), bins=32, sampled=1.0, mask=None):
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(bins)
    if sampled < 1:
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentagePerLevel([1.0, sampled], 1)
    if mask is not None:
        method.SetMetricFixedMask(mask)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 100, 0.5, 1e-8)
    method.SetOptimizerScales([3000.0] * 3 + [1.0] * 3)
    voxel = np.mean(fixed.GetSpacing())
    method.SetShrinkFactorsPerLevel([max(round(spacing / voxel), 1) for spacing in (8, 4)])
    method.SetSmoothingSigmasPerLevel(sigmas)
    transform = sitk.Euler3DTransform(start)
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # An empty frame has wandered off the image.
        return start
    return transform


def frame_by_frame(scan, reference, **settings):
    """Mattes mutual information on two levels, each frame started from its neighbour's result."""
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    fixed = itk_image(scan.data[..., reference], scan.affine)
    head = sitk.OtsuThreshold(sitk.SmoothingRecursiveGaussian(fixed, 4.0), 0, 1)
    mask = sitk.SmoothingRecursiveGaussian(head, 8.0) > 0.05
    still = sitk.Euler3DTransform(
        sitk.CenteredTransformInitializer(head, head, sitk.Euler3DTransform())
    )
    transforms = np.tile(np.eye(4), (len(scan.frames), 1, 1))
    for frames in (range(reference + 1, len(transforms)), range(reference - 1, -1, -1)):
        found = still
        for frame in frames:
            moving = itk_image(scan.data[..., frame], scan.affine)
            found = register(fixed, moving, found, **{"mask": mask} | settings)
            transforms[frame] = ras_matrix(found)
    return transforms
