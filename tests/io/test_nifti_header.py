"""petkin's own reading and writing of NIfTI headers, held to nibabel's."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_files import AFFINE
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from petkin import InputError, io
from petkin.io import nifti_header


@st.composite
def affines(draw):
    angles = draw(st.tuples(*[st.sampled_from([0, 90, 180, -90, 13, 131])] * 3))
    spacing = draw(st.tuples(*[st.sampled_from([-2.5, 0.4, 3])] * 3))
    rotation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return nib.affines.from_matvec(rotation * spacing, [-90.5, 7, 300])


@settings(max_examples=200)
@given(
    affines(),
    st.sampled_from([nib.Nifti1Header, nib.Nifti2Header]),
    st.sampled_from("<>"),
    st.sampled_from([0, 1, 4]),
    st.sampled_from([0, 2]),
)
def test_the_affine_that_is_read(affine, kind, order, qform, sform):
    peer = kind(endianness=order)
    peer.set_data_shape((4, 5, 6, 2))
    peer.set_qform(affine, qform)
    peer.set_sform(AFFINE, sform)
    found = nifti_header.affine_of(nifti_header.parse(peer.binaryblock), (4, 5, 6))
    assert_allclose(found, peer.get_best_affine(), atol=1e-5)


@settings(max_examples=200)
@given(affines(), st.sampled_from([(4, 5, 6), (4, 5, 6, 2), (40_000, 2, 1)]))
def test_the_header_that_is_written(affine, shape):
    block = nifti_header.compose(shape, np.dtype("i2"), affine)
    kind = nib.Nifti2Header if max(shape) > 32767 else nib.Nifti1Header
    assert not kind.diagnose_binaryblock(block[:-4])
    peer = kind(block[:-4])
    assert (peer.get_data_shape(), peer.get_data_dtype()) == (shape, "i2")
    assert (peer.get_data_offset(), peer.get_xyzt_units()) == (len(block), ("mm", "sec"))
    assert_allclose(peer.get_sform(), affine, atol=1e-5)
    assert_allclose(peer.get_qform(), affine, atol=1e-4)


def test_extensions_are_skipped_and_complex_voxels_refused(tmp_path):
    image = nib.Nifti1Image(np.arange(24.0).reshape(2, 3, 4), AFFINE)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark" * 99))
    nib.save(image, tmp_path / "a.nii.gz")
    assert_allclose(io.load_volume(tmp_path / "a.nii.gz").data, image.dataobj)
    nib.save(nib.Nifti1Image(np.ones((2, 3, 4), "c8"), AFFINE), tmp_path / "b.nii")
    with pytest.raises(InputError, match="not real numbers"):
        io.load_volume(tmp_path / "b.nii")
