/* Compensated sums, of real or complex T. `excess` is by how much `total` is too large. */

FUNCTION void F(end_block)(T *block, T *total, T *excess) {
    T term = *block - *excess;
    T sum = *total + term;
    T error = (sum - *total) - term;
    /* An infinite total has no error, and must not turn into NaN. */
    *excess = error - error == K(0) ? error : K(0);
    *total = sum;
    *block = K(0);
}

/* Leaves the whole sum in `block`. */
FUNCTION void F(end_sum)(T *block, T *total, T *excess) {
    *block = *total + (*block - *excess);
}
