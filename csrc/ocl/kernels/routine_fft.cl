/* One pass, of radix CONSTANT, of Stockham's forward transform of each row. Operands: the output,
 * the input, and the `length` roots of unity. Earlier passes have made transforms of `done` points.
 * An item is one butterfly. COMBINE is complex multiplication. */
WORK {
    long length = r->numbers[0], done = r->numbers[1], spacing = r->numbers[2];
    long butterflies = length / CONSTANT;
    long row = item / butterflies;
    long j = item - row * butterflies;
    long k = j % done;
    T0 points[CONSTANT];
    points[0] = AT(1, row * length + j);
#pragma unroll
    for (int i = 1; i < CONSTANT; i++)
        points[i] = COMBINE(AT(1, row * length + j + i * butterflies), AT(2, i * k * spacing));
    long out = row * length + (j - k) * CONSTANT + k;
#if CONSTANT == 2
    AT(0, out) = points[0] + points[1];
    AT(0, out + done) = points[0] - points[1];
#elif CONSTANT == 4
    T0 even_sum = points[0] + points[2], even_gap = points[0] - points[2];
    T0 odd_sum = points[1] + points[3], odd_gap = points[1] - points[3];
    T0 turned = (T0)(odd_gap.y, -odd_gap.x);
    AT(0, out) = even_sum + odd_sum;
    AT(0, out + done) = even_gap + turned;
    AT(0, out + 2 * done) = even_sum - odd_sum;
    AT(0, out + 3 * done) = even_gap - turned;
#else
    for (int m = 0; m < CONSTANT; m++) {
        T0 sum = points[0];
#pragma unroll
        for (int i = 1; i < CONSTANT; i++)
            sum += COMBINE(points[i], AT(2, i * m % CONSTANT * butterflies));
        AT(0, out + m * done) = sum;
    }
#endif
}
