"""The header is held to nibabel."""

import io

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ctsel.scans.formats.volumes.nifti_header import (
    FIELDS,
    VOXEL_TYPES,
    nifti_header,
    qform,
    sform,
    voxel_type,
)

KINDS = [nibabel.Nifti1Header, nibabel.Nifti2Header]
ANGLE = st.sampled_from([0, 90, 180, 270]) | st.floats(0, 360)


def parsed(header):
    return nifti_header(io.BytesIO(header.binaryblock))[0]


@pytest.mark.parametrize("kind", KINDS)
def test_each_field_lies_where_nibabel_has_it(kind):
    ours = parsed(made(kind)).dtype.fields
    assert dict(ours) == {name: kind.template_dtype.fields[name] for name in FIELDS}


def made(kind, order="<"):
    header = kind(endianness=order)
    header.set_data_shape((4, 5, 6))
    return header


@given(
    kind=st.sampled_from(KINDS),
    order=st.sampled_from("<>"),
    angles=st.tuples(ANGLE, ANGLE, ANGLE),
    mirrored=st.sampled_from([1, -1]),
)
def test_both_affines_equal_nibabels(kind, order, angles, mirrored):
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    affine = nibabel.affines.from_matvec(turn * (0.7, 0.8, 2.5 * mirrored), (-170, 40.5, 9))
    header = made(kind, order)
    header.set_qform(affine)
    header.set_sform(affine)
    np.testing.assert_allclose(qform(parsed(header)), header.get_qform(), atol=1e-6)
    np.testing.assert_array_equal(sform(parsed(header)), header.get_sform())


@pytest.mark.parametrize("order", "<>")
def test_each_voxel_type_equals_nibabels(order):
    for code in VOXEL_TYPES:
        header = made(nibabel.Nifti1Header, order)
        header["datatype"] = code
        ours, theirs = voxel_type(parsed(header)), header.get_data_dtype()
        assert ours == theirs or {ours.kind, theirs.kind} <= {"V", "c"}


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("datatype", 1, "data type 1"),
        ("dim", [0] * 8, "number of dimensions"),
        ("quatern_b", 1.1, "no rotation"),
        ("pixdim", [-1] * 8, "negative voxel size"),
    ],
)
def test_an_impossible_field_is_named(field, value, words):
    header = made(nibabel.Nifti1Header)
    header[field] = value
    with pytest.raises(ValueError, match=words):
        voxel_type(parsed(header)), qform(parsed(header))
