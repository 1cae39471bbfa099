/* Wraps a routine_*.cl, which defines `work` for one item. Operand k has elements of type Tk, and
 * AT(k, i) is its element i, or its last if there is none: no argument can lead outside it. */

typedef struct {
    long items, run;
    long offsets[5], lasts[5];
    long numbers[8];
} routine;

#define OPERANDS global T0 *p0, global T1 *p1, global T2 *p2, global T3 *p3, global T4 *p4
#define AT(k, i) p##k[r->offsets[k] + min((ulong)(i), (ulong)r->lasts[k])]
#define WORK FUNCTION void work(OPERANDS, const routine *r, long item)

WORK;

kernel void run(OPERANDS, routine r) {
    long first = get_global_id(0) * r.run;
    for (long item = first; item < min(first + r.run, r.items); item++)
        work(p0, p1, p2, p3, p4, &r, item);
}
