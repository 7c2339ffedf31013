"""`x[key]`, `x[key] = value` and `x.T`."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vkkit.kit import (
    Array,
    array,
    host_array,
    initial_contents,
    place_of,
    received,
    require_writable,
    same_length,
    stacked,
    using,
    view_of,
    without_loss,
)
from vkkit.stages.arrays.elementwise import agreed_count, assign, copied, elementwise, merged_leading_axes, same, store
from vkkit.stages.arrays.operators import computed
from vkkit.stages.arrays.put import put
from vkkit.stages.arrays.selection import Selection, select
from vkkit.stages.arrays.strided import Positions, Strided, merged_axes
from vkkit.stages.arrays.take import take
from vkkit.stages.arrays.transpose import transpose
from vkkit.stages.scans.compact import compact


def _read_only(copy: Array) -> Array:
    """Where NumPy gives a view, a write to our copy would be lost."""
    copy.storage.readonly = True
    return copy


def _rows(sliced: Strided) -> Array:
    return sliced.view() if sliced.is_contiguous else copied(sliced)


def _flat_mask(rows: Array, mask: Array, axis: int) -> tuple[Array, Array]:
    """Both with the mask's axes as one. If their lengths differ, neither has any rows."""
    if axis:
        raise IndexError(
            "What a mask keeps has its length on the device, which only the first axis can have. "
            "Put that axis first with .T, or use np.where in vkkit.elementwise."
        )
    given = rows, mask
    rows, mask = same_length("A mask", {"the array": rows, "the mask": mask})
    if any(place_of(one.device_count) != place_of(mask.device_count) for one in given):
        count = agreed_count(given)
        rows, mask = (view_of(one, one.full_shape, count=count) for one in (rows, mask))
    return merged_leading_axes(rows, mask.ndim), merged_leading_axes(mask, mask.ndim)


def getitem(x: Array, key: Any) -> Array:
    with using(x.device):
        sliced, index, axis, is_advanced = select(x, key)
        if index is None:
            # One element is a copy, like NumPy's scalars, or else x[0], x[1] = x[1], x[0] would lose one.
            is_element = not sliced.shape and not any(one is ... for one in (key if isinstance(key, tuple) else [key]))
            if sliced.is_contiguous and not is_element:
                return sliced.view()
            return computed(_read_only(copied(sliced)))
        if index.dtype == bool:
            return compact(*_flat_mask(_rows(sliced), index, axis))
        result = take(sliced, index, axis)
        return result if is_advanced else computed(_read_only(result))


def setitem(x: Array, key: Any, value: Any) -> None:
    require_writable(x, "This array")
    with using(x.device):
        value, x.max_value = fitted(value, x.dtype), None
        selection = select(x, key)
        if selection.indices is None and _is_view(value, selection.sliced):  # the second half of x[1:] += 1
            return
        if (initial := initial_contents(x)) is not None:  # as `write` does
            _assign(select(initial, key), value)
        _assign(selection, value)


def _is_view(value: Any, sliced: Strided) -> bool:
    if (
        not isinstance(value, Array)
        or not sliced.is_contiguous
        or place_of(value.device_count) != place_of(sliced.device_count)
    ):
        return False
    own, other = ((one.storage, one.start, one.full_shape, one.dtype) for one in (sliced.view(), value))
    return own == other


def fitted(value: Any, dtype: np.dtype) -> Array | np.generic:
    """What to assign to an array of that type. Floats may be rounded, but the host's integers must fit."""
    if isinstance(value := stacked(received(value)), Array):
        if not np.can_cast(value.dtype, dtype, "same_kind"):
            raise TypeError(f"{value.dtype} values do not fit {dtype}. Use .astype('{dtype}') if that is meant.")
        return value
    if dtype.names or (dtype.kind in "fc" and np.can_cast(host_array(value).dtype, dtype, "same_kind")):
        values = host_array(value, dtype)
    else:
        values = without_loss(value, dtype)
    return values.flat[0] if not values.ndim and dtype.kind in "biuf" else array(values)


def _assign(selection: Selection, value: Array | np.generic) -> None:
    sliced, index, axis, _ = selection
    is_mask = index is not None and index.dtype == bool
    ndim = len(sliced.shape) + (0 if index is None else 1 - index.ndim if is_mask else index.ndim - 1)
    while isinstance(value, Array) and value.ndim > ndim and value.capacity == 1 and value.device_count is None:
        value = value.reshape(value.full_shape[1:])
    if index is None:
        store(sliced, value)
    elif is_mask and value.ndim < ndim - axis and sliced.dtype.kind in "biuf":  # every kept row gets the same
        mask = index.reshape(*index.full_shape, *[1] * (ndim - axis - 1))
        assign(sliced, _where, mask, value, sliced)
    elif not is_mask:
        put(sliced, index, value, axis)
    else:
        rows = _rows(sliced)
        target, mask = _flat_mask(rows, index, axis)
        places = compact(elementwise(same, Positions(mask.full_shape, mask.device_count)), mask)
        put(Strided.of(target), places, value, distinct=True)
        if not sliced.is_contiguous:
            store(sliced, rows)


def _where(mask: Any, value: Any, old: Any) -> Any:
    return np.where(mask, value.astype(old.dtype), old)


def transposed(x: Array, axes: Any) -> Array:
    order = tuple(reversed(range(x.ndim))) if axes is None else normalize_axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"transpose needs an order for all {x.ndim} axes; got {axes}.")
    if x.device_count is not None and order[0]:
        raise ValueError(
            "This array's length lives on the device, so its first axis must stay first. "
            "Use axis= or broadcasting: x.T @ x is (x[:, :, None] * x[:, None]).sum(0). Or read the length back, "
            "with x.with_count(None)[: len(x)]."
        )
    turned = Strided.of(x).transposed(order)
    if turned.is_contiguous:
        return turned.view()
    sizes, (strides,) = merged_axes(turned.shape, [turned])
    *_, columns, rows = sizes
    if x.device_count is None and strides in ((1, columns), (rows * columns, 1, columns)):  # plain matrices
        return _read_only(transpose(x.reshape(-1, rows, columns)).reshape(turned.shape))
    return _read_only(copied(turned))
