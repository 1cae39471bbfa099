/* Pending work is ordered storage by storage, so two storages over the same memory must never both
 * have any. All leases of the process are therefore in one list. A new one that lies within another
 * becomes a view of the same storage; any other overlap leaves both shared. */
#include "python/lease.h"

#include "model/trace.h"

static ndpy_lease *in_force;

/* With addresses for offsets. */
static nd_region region_of(PyArrayObject *host) {
    return (nd_region){PyArray_NDIM(host), (int64_t *)PyArray_DIMS(host),
                       (int64_t *)PyArray_STRIDES(host), (intptr_t)PyArray_DATA(host),
                       PyArray_ITEMSIZE(host)};
}

static nd_extent extent_of(PyArrayObject *host) {
    nd_region region = region_of(host);
    return nd_region_extent(&region);
}

/* Whether `host` can be a view of what `outer` holds, and which. */
static bool find_within(const ndpy_lease *outer, PyArrayObject *host, nd_view *view) {
    nd_region inner = region_of(host), whole = region_of(outer->host);
    if (!PyArray_EquivTypes(PyArray_DESCR(host), PyArray_DESCR(outer->host)))
        return false;
    *view = outer->held.view;
    if (inner.offset == whole.offset && inner.ndim == whole.ndim &&
        nd_dims_equal(inner.ndim, inner.shape, whole.shape) &&
        nd_dims_equal(inner.ndim, inner.strides, whole.strides))
        return true;

    /* Only without gaps is a copy laid out as its original is. */
    nd_extent part = extent_of(host), all = extent_of(outer->host);
    if (!PyArray_ISONESEGMENT(outer->host) || part.low == part.high || part.low < all.low ||
        part.high > all.high || (inner.offset - whole.offset) % inner.itemsize != 0)
        return false;
    for (int axis = 0; axis < inner.ndim; axis++)
        if (inner.strides[axis] % inner.itemsize != 0)
            return false;
    view->ndim = inner.ndim;
    view->shape = (int64_t *)inner.shape;
    view->strides = (int64_t *)inner.strides;
    view->offset += inner.offset - whole.offset;
    return true;
}

static ndpy_array *bring_to_device(ndpy_lease *self, nd_device *device, bool *is_new) {
    nd_region region = region_of(self->host);
    bool writable = PyArray_ISWRITEABLE(self->host) && !nd_region_may_repeat(&region);
    unsigned flags = writable ? 0 : NDPY_READ_ONLY;
    for (ndpy_lease *other = in_force; other; other = other->next) {
        nd_view view;
        if (other->held.view.storage->device == device && find_within(other, self->host, &view)) {
            self->is_copy = other->is_copy;
            *is_new = false;
            return ndpy_array_wrap(&view, flags, Py_None);
        }
    }
    self->is_copy = !ndpy_can_share(self->host, device);
    *is_new = true;
    ndpy_array *array = ndpy_import((PyObject *)self->host, ND_NO_DTYPE, device,
                                    self->is_copy ? NDPY_COPY_ALWAYS : NDPY_COPY_NEVER, Py_None);
    if (array)
        array->flags |= flags;
    return array;
}

/* Runs what is pending on storage that shares the host's memory, and shows the host the result. */
static int share_again(nd_storage *storage) {
    storage->borrowed = false;
    if (ndpy_check(nd_export_begin(storage)) < 0)
        return -1;
    nd_export_end(storage);
    return 0;
}

static bool conflicts(const ndpy_lease *a, const ndpy_lease *b) {
    nd_storage *first = a->held.view.storage, *second = b->held.view.storage;
    if (first == second || (!PyArray_ISWRITEABLE(a->host) && !PyArray_ISWRITEABLE(b->host)))
        return false;
    /* An OpenCL buffer covers the gaps between the elements too. */
    if ((!a->is_copy && !first->device->is_host) || (!b->is_copy && !second->device->is_host)) {
        nd_extent one = extent_of(a->host), other = extent_of(b->host);
        return one.low < other.high && other.low < one.high;
    }
    nd_region one = region_of(a->host), other = region_of(b->host);
    return nd_regions_may_overlap(&one, &other);
}

/* 1 if the lease, which is not in the list yet, overlaps another. */
static int resolve_overlaps(ndpy_lease *self) {
    int overlaps = 0;
    for (ndpy_lease *other = in_force; other;) {
        nd_storage *storage = other->held.view.storage;
        bool is_conflict = conflicts(self, other);
        if (is_conflict && (self->is_copy || other->is_copy)) {
            PyErr_SetString(PyExc_ValueError,
                            "cannot borrow overlapping NumPy arrays that have to be copied to the "
                            "device: borrow one array that covers both, and take views of it");
            return -1;
        }
        overlaps |= is_conflict;
        other = other->next;
        if (!is_conflict || !storage->borrowed)
            continue;
        nd_storage_retain(storage);
        int result = share_again(storage);
        nd_storage_release(storage);
        if (result < 0)
            return -1;
        other = in_force; /* which may have changed meanwhile */
    }
    return overlaps;
}

static bool is_frozen_by_a_lease(PyArrayObject *given) {
    for (ndpy_lease *other = in_force; other; other = other->next)
        if (other->given == given && PyArray_ISWRITEABLE(other->host))
            return true;
    return false;
}

PyObject *ndpy_lease_begin(ndpy_lease *self, PyArrayObject *given, ndpy_manager *manager) {
    nd_device *device = ndpy_creation_device((PyObject *)manager, NULL);
    if (!device || ndpy_check_importable(given) < 0 ||
        !(self->host = (PyArrayObject *)PyArray_View(given, NULL, &PyArray_Type)))
        return NULL;
    if (is_frozen_by_a_lease(given))
        PyArray_ENABLEFLAGS(self->host, NPY_ARRAY_WRITEABLE);
    bool is_new;
    ndpy_array *array = bring_to_device(self, device, &is_new);
    if (!array || ndpy_array_check_open(array) < 0)
        goto fail;
    nd_held_view(&self->held, &array->view);
    nd_storage *storage = self->held.view.storage;
    int overlaps = resolve_overlaps(self);
    if (overlaps < 0 || (overlaps && storage->borrowed && share_again(storage) < 0) ||
        ndpy_resource_check_open(&manager->resource) < 0 || ndpy_array_check_open(array) < 0) {
        nd_held_drop(&self->held);
        goto fail;
    }
    /* One of our own exports is on its original storage, which others may still be sharing. */
    if (is_new && !overlaps && storage->owner && storage->exports == 0)
        storage->borrowed = true;
    self->first_version = storage->version;
    self->given = (PyArrayObject *)Py_NewRef(given);
    self->next = in_force;
    in_force = self;
    PyArray_CLEARFLAGS(given, NPY_ARRAY_WRITEABLE);
    nd_member_move(&array->resource.member, &manager->scope);
    return (PyObject *)array;

fail:
    Py_XDECREF(array);
    Py_CLEAR(self->host);
    return NULL;
}

static bool can_join(PyArrayObject *host, PyObject *other) {
    return PyArray_Check(other) && ndpy_is_addressable((PyArrayObject *)other) &&
           PyArray_EquivTypes(PyArray_DESCR(host), PyArray_DESCR((PyArrayObject *)other));
}

/* Widens `cover` to every item that it touches. True if one of those overlaps item `index`. */
static bool find_cover(PyObject *items, Py_ssize_t index, nd_extent *cover) {
    PyArrayObject *host = (PyArrayObject *)PyTuple_GET_ITEM(items, index);
    nd_region own = region_of(host);
    bool is_needed = false;
    *cover = extent_of(host);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        if (i == index || !can_join(host, PyTuple_GET_ITEM(items, i)))
            continue;
        nd_region other = region_of((PyArrayObject *)PyTuple_GET_ITEM(items, i));
        nd_extent extent = nd_region_extent(&other);
        if (extent.low >= cover->high || extent.high <= cover->low)
            continue;
        is_needed |= nd_regions_may_overlap(&own, &other);
        if (extent.low < cover->low || extent.high > cover->high) {
            *cover = (nd_extent){nd_min(cover->low, extent.low), nd_max(cover->high, extent.high)};
            i = -1; /* it may now touch an earlier one */
        }
    }
    return is_needed;
}

int ndpy_lease_cover(ndpy_lease *self, PyObject *items, Py_ssize_t index, ndpy_manager *manager) {
    nd_device *device = ndpy_creation_device((PyObject *)manager, NULL);
    if (!device)
        return -1;
    PyArrayObject *host = (PyArrayObject *)PyTuple_GET_ITEM(items, index);
    nd_extent extent;
    if (device->is_host || device->unified || !ndpy_is_addressable(host) ||
        !find_cover(items, index, &extent))
        return 0;
    /* Read-only, so that only the arrays within it write back, and not the gaps between them. */
    npy_intp length = (extent.high - extent.low) / PyArray_ITEMSIZE(host);
    PyArrayObject *cover = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(host)), 1, &length, NULL,
        (void *)(intptr_t)extent.low, 0, NULL);
    PyObject *array = NULL;
    if (cover && PyArray_SetBaseObject(cover, Py_NewRef(items)) == 0)
        array = ndpy_lease_begin(self, cover, manager);
    Py_XDECREF(cover);
    Py_XDECREF(array);
    return array ? 0 : -1;
}

static int write_back(ndpy_lease *self) {
    nd_storage *storage = self->held.view.storage;
    bool may_have_changed =
        storage->version != self->first_version || nd_storage_is_shared(storage);
    if (!may_have_changed || !PyArray_ISWRITEABLE(self->host))
        return 0;
    PyArrayObject *values = ndpy_download(&self->held.view);
    int result = values ? PyArray_CopyInto(self->host, values) : -1;
    Py_XDECREF(values);
    return result;
}

static int update_host(ndpy_lease *self) {
    ND_BECAUSE(ND_WHY_SCOPE);
    nd_storage *storage = self->held.view.storage;
    if (self->is_copy)
        return write_back(self);
    bool stays_borrowed = false;
    for (ndpy_lease *other = in_force; other; other = other->next)
        stays_borrowed |= other->held.view.storage == storage;
    if (!stays_borrowed)
        return share_again(storage);
    return ndpy_check(nd_engine_sync(&storage, 1, ND_FOR_WRITING));
}

void ndpy_lease_end(ndpy_lease *self, ndpy_first_error *error) {
    ndpy_lease **place = &in_force;
    while (*place != self)
        place = &(*place)->next;
    *place = self->next;

    /* Signals have to wait: NumPy is about to get its memory back, finished or not. */
    uint64_t interrupts;
    do {
        interrupts = ndpy_interrupts;
        if (update_host(self) == 0)
            break;
        ndpy_defer_error(error);
    } while (interrupts != ndpy_interrupts);
    if (!self->is_copy && !self->held.view.storage->borrowed)
        nd_engine_give_up(self->held.view.storage,
                          "they could not be computed before a borrowed array went back to NumPy");
    if (PyArray_ISWRITEABLE(self->host) && !is_frozen_by_a_lease(self->given))
        PyArray_ENABLEFLAGS(self->given, NPY_ARRAY_WRITEABLE);
    Py_DECREF(self->host);
    Py_DECREF(self->given);
    nd_held_drop(&self->held);
}
