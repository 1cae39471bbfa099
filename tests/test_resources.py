"""Resources with parts: NDList, and classes of the user's."""

import copy

import numpy as np
import pytest
from lifetime_support import Model, make
from numpy.testing import assert_array_equal

import ndres as nd


def test_a_users_resource_moves_and_closes_with_its_arrays():
    target = nd.NDManager("cpu")
    with nd.NDManager("cpu"):
        model = Model(make(), Model(make()))
        model.arrays[1].arrays.append(model)
        assert model.attach(target) is model
    everything = [model, *model.arrays, model.arrays[1].arrays[0]]
    assert all(part.manager is target and not part.closed for part in everything)
    with model:
        pass
    assert all(part.closed for part in everything)


@pytest.mark.parametrize("group", [Model, lambda *arrays: nd.NDList(arrays)])
def test_a_manager_leaves_the_parts_that_it_does_not_own(group):
    weights = make()
    with nd.NDManager("cpu"):
        whole = group(weights)
    assert whole.closed and not weights.closed


def test_a_deep_copy_of_a_users_resource_is_a_new_resource():
    with nd.NDManager("cpu") as m:
        model = Model(make(), nd.NDList([make()]))
        twin = m.keep(copy.deepcopy(model))
    assert model.closed and not twin.closed
    assert_array_equal(twin.arrays[0] + twin.arrays[1][0], [2, 4, 6])
    with pytest.raises(TypeError, match="cannot pickle"):
        copy.copy(twin.manager)


def test_parts_must_be_resources():
    model = Model(np.ones(1))
    with pytest.raises(TypeError, match="resource_arrays.*ndarray"):
        model.detach()


def test_a_list_finds_arrays_by_position_name_and_identity():
    a, b, c = make(), make(), make()
    b.name = "bias"
    arrays = nd.NDList([a, b])
    assert arrays[0] is a and arrays[-1] is b and arrays["bias"] is b
    assert b in arrays and "bias" in arrays and c not in arrays
    arrays.append(c)
    assert arrays.index(c) == 2 and len(arrays[1:]) == 2
    arrays.remove(b)
    assert [x.uid for x in arrays] == [a.uid, c.uid]
    with pytest.raises(KeyError, match="bias"):
        arrays["bias"]
    with pytest.raises(TypeError, match="ndarray"):
        arrays.append(np.ones(1))
    arrays.close()
    assert a.closed and c.closed and not b.closed
    with pytest.raises(nd.ClosedError, match="NDList"):
        len(arrays)


def test_outside_any_block_a_list_goes_to_its_first_arrays_manager():
    m = nd.NDManager("cpu")
    assert nd.NDList([m.ones(1), make()]).manager is m
