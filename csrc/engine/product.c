/* Recording a matrix product in the form that nd_product promises to back ends. */
#include "engine/submit.h"
#include "model/scalar.h"

/* Gives axes of length 1 the strides that BLAS wants. False if it cannot take the matrix. */
static bool suit_blas(int64_t rows, int64_t columns, int64_t itemsize, int64_t *row_stride,
                      int64_t *column_stride) {
    if (columns == 1 || *column_stride == itemsize) {
        *column_stride = itemsize;
        if (rows == 1)
            *row_stride = columns * itemsize;
        if (*row_stride >= columns * itemsize)
            return true;
    }
    if (rows == 1)
        *row_stride = itemsize;
    return *row_stride == itemsize && *column_stride >= rows * itemsize;
}

/* Holds `view` as it is, or else a copy that BLAS takes. */
static nd_status hold_operand(nd_held *held, const nd_view *view, nd_dtype dtype) {
    int last = view->ndim - 1;
    int64_t row_stride = view->strides[last - 1];
    int64_t column_stride = view->strides[last];
    if (view->dtype == dtype && suit_blas(view->shape[last - 1], view->shape[last],
                                          nd_dtype_size(dtype), &row_stride, &column_stride))
        return nd_held_view(held, view);
    ND_TRY(nd_held_temporary(held, view->storage->device, dtype, view, true));
    return nd_record_copy(view, &held->view);
}

/* `rows` and `columns` are the operation's axes that the matrix's two lie on. */
static void set_operand(const nd_op *op, nd_arg *arg, const nd_view *view, int rows, int columns) {
    int batch = op->ndim - 3;
    int last = view->ndim - 1;
    arg->kind = ND_ARG_MEMORY;
    arg->dtype = view->dtype;
    arg->storage = view->storage;
    arg->offset = view->offset;
    nd_strides_broadcast(view->ndim - 2, view->shape, view->strides, batch, op->shape,
                         arg->strides);
    arg->strides[batch] = arg->strides[batch + 1] = arg->strides[batch + 2] = 0;
    arg->strides[rows] = view->strides[last - 1];
    arg->strides[columns] = view->strides[last];
    suit_blas(op->shape[rows], op->shape[columns], nd_dtype_size(view->dtype), &arg->strides[rows],
              &arg->strides[columns]);
}

static void remove_axis(nd_op *op, int axis) {
    int64_t *rows[] = {op->shape, op->in[0].strides, op->in[1].strides, op->out.strides};
    op->ndim--;
    for (int i = 0; i < ND_COUNT(rows); i++)
        for (int moved = axis; moved < op->ndim; moved++)
            rows[i][moved] = rows[i][moved + 1];
}

/* Whether a batch axis just continues the next axis, which may be m: then a stack of matrices times
 * one matrix is one product, provided that BLAS takes the taller matrix too. */
static bool continues_next(const nd_op *op, int axis) {
    const int64_t *rows[] = {op->in[0].strides, op->in[1].strides, op->out.strides};
    for (int i = 0; i < ND_COUNT(rows); i++)
        if (rows[i][axis] != rows[i][axis + 1] * op->shape[axis + 1])
            return false;
    int m = op->ndim - 3;
    const int64_t *a = op->in[0].strides;
    return axis + 1 < m ||
           (a[m + 2] == nd_dtype_size(op->dtype) && a[m] >= a[m + 2] * op->shape[m + 2]);
}

static void simplify_batch(nd_op *op) {
    for (int axis = op->ndim - 4; axis >= 0; axis--) {
        if (op->shape[axis] == 1 || continues_next(op, axis)) {
            op->shape[axis + 1] *= op->shape[axis];
            remove_axis(op, axis);
        }
    }
}

static nd_status submit_product(const nd_view *a, const nd_view *b, const nd_view *out) {
    nd_op *op;
    ND_TRY(nd_op_new(ND_WORK_PRODUCT, 0, out->dtype, 2, out->ndim + 1, &op));
    int m = out->ndim - 2;
    for (int axis = 0; axis < out->ndim; axis++)
        op->shape[axis] = out->shape[axis];
    op->shape[m + 2] = a->shape[a->ndim - 1];
    if (__builtin_mul_overflow(nd_view_size(out), op->shape[m + 2], &op->size))
        op->size = INT64_MAX;
    set_operand(op, &op->in[0], a, m, m + 2);
    set_operand(op, &op->in[1], b, m + 2, m + 1);
    set_operand(op, &op->out, out, m, m + 1);
    simplify_batch(op);
    op->reduced = (nd_axes)1 << (op->ndim - 1);
    op->covers = true;
    return nd_submit(op);
}

/* All three are held. Half types are multiplied in float32, and rounded once. */
static nd_status multiply(nd_dtype dtype, const nd_view *a, const nd_view *b, const nd_view *out) {
    nd_dtype wide = nd_dtype_widened(dtype);
    nd_held left;
    nd_held right;
    nd_held result;
    left.view.storage = right.view.storage = result.view.storage = NULL;
    nd_status status = hold_operand(&left, a, wide);
    if (status == ND_OK)
        status = hold_operand(&right, b, wide);
    if (status == ND_OK)
        status = out->dtype == wide
                     ? nd_held_view(&result, out)
                     : nd_held_temporary(&result, out->storage->device, wide, out, true);
    if (status == ND_OK)
        status = submit_product(&left.view, &right.view, &result.view);
    if (status == ND_OK && out->dtype != wide)
        status = nd_record_copy(&result.view, out);
    nd_held_drop(&left);
    nd_held_drop(&right);
    nd_held_drop(&result);
    return status;
}

nd_status nd_engine_multiply(nd_dtype dtype, const nd_view *a, const nd_view *b,
                             const nd_view *out) {
    if (nd_is_observed())
        return nd_observer.multiply(dtype, a, b, out);
    nd_view views[] = {*a, *b, *out};
    if (!a->storage || !b->storage || !out->storage)
        return nd_fail_closed();
    if (nd_view_size(out) == 0 || a->shape[a->ndim - 1] == 0)
        return nd_engine_fill(nd_scalar_from_integer(out->dtype, 0), out);
    for (int i = 0; i < 3; i++)
        nd_handle_take(views[i].storage);
    nd_status status = multiply(dtype, &views[0], &views[1], &views[2]);
    for (int i = 0; i < 3; i++)
        nd_handle_drop(views[i].storage);
    return status;
}
