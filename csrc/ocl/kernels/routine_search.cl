/* Binary search. Operands: the places, the sorted keys, and the keys to look for. With CONSTANT 1 a
 * place is after the equal keys. NaN comes last. */
#define BEFORE(a, b) (a < b || (b != b && a == a))

WORK {
    T2 wanted = AT(2, item);
    long low = 0;
    for (long count = r->lasts[1] + 1; count > 0;) {
        long middle = count / 2;
        T1 key = AT(1, low + middle);
        bool beyond = CONSTANT ? !BEFORE(wanted, key) : BEFORE(key, wanted);
        low += beyond ? count - middle : 0;
        count = middle;
    }
    AT(0, item) = low;
}
