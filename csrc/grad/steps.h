/* What a collector records. Internal to this layer.
 *
 * A step is one call that wrote to a storage, and stands for the whole of that storage as it was
 * afterwards. Steps name only older steps. A track says which step a storage is at now, and holds
 * the storage weakly, so recording keeps no memory alive but the values that rules need. */
#pragma once

#include "grad/collector.h"

#define ND_MOST_INPUTS (1 + ND_MOST_SAVED)

typedef struct nd_step nd_step;
typedef struct nd_track nd_track;

/* A storage as of one version, for all the steps that need it. */
typedef struct {
    nd_storage *storage; /* a handle, which counts among its `savers` */
    uint64_t version;
    int64_t users;
    nd_track *track; /* whose `saved` this is, or NULL */
} nd_saved;

typedef struct {
    nd_view place;   /* where it lay, and so where its gradient goes; has no storage */
    nd_step *source; /* NULL unless it has a gradient */
    nd_saved *saved; /* NULL unless a rule needs its value */
    nd_view value;   /* its place in `saved`, which may be a copy; has no storage */
    bool is_number;
    double number;
} nd_step_operand;

typedef enum {
    ND_STEP_LEAF,     /* no inputs: where a mark or a watch begins */
    ND_STEP_FILL,     /* no inputs */
    ND_STEP_COPY,     /* from */
    ND_STEP_APPLY,    /* the arguments */
    ND_STEP_REDUCE,   /* in */
    ND_STEP_MULTIPLY, /* a, b */
    ND_STEP_GATHER,   /* source, offsets */
    ND_STEP_SCATTER,  /* values, offsets */
    ND_STEP_RULE,     /* the input, then what is saved; writes nothing */
} nd_step_kind;

/* A call, apart from its operands. */
typedef struct {
    nd_step_kind kind;
    int code;       /* an nd_opcode or nd_reduction */
    nd_dtype dtype; /* what it works in */
    int count;      /* of inputs */
    nd_axes axes;
    nd_displacements by; /* its offsets are the second input */
    void *rule;
    char name[32]; /* of a rule */
} nd_call;

struct nd_step {
    nd_call call;
    nd_step_operand in[ND_MOST_INPUTS];
    nd_step_operand out; /* its source is the storage as it was, if any of that is left */
    nd_device *device;
    int64_t nbytes;
    bool changes_mark;

    nd_track *track;   /* of a leaf, while that lasts */
    nd_storage *total; /* of a leaf: a handle on the sum of all passes, or NULL */

    bool reached;         /* during a sweep or a pass */
    nd_storage *gradient; /* during a pass: a handle, or NULL for zeros */
    nd_step *older;
    int64_t dims[];
};

struct nd_track {
    nd_link link;     /* its owner is the collector */
    nd_step *step;    /* NULL while the storage has no gradient */
    uint64_t version; /* of the storage, after that step */
    nd_step *leaf;
    nd_saved *saved; /* the newest */
    nd_track *next;
};

struct nd_collector {
    nd_collector *outer; /* a reference */
    int64_t refs;
    int64_t visitors; /* calls in progress: no step or track is freed while there are any */
    bool watches, recording, in_pass, has_passed;
    nd_step *newest;
    nd_track *tracks;
    int64_t added, swept_at; /* steps: all so far, and the count that is due the next sweep */
};

/* collector.c */

/* Between these two the collector stays as it is, apart from growing, and the thread's calls go to
 * the next collector out. Entering keeps the host lock. */
typedef struct {
    bool is_set;
    nd_collector *collector;
} nd_level;

nd_level nd_collector_enter(nd_collector *collector);
void nd_collector_leave(nd_collector *collector, nd_level before);

/* tracks.c. These keep the host lock, up to nd_saved_release. */

/* NULL if there is none. */
nd_track *nd_track_find(const nd_collector *collector, const nd_storage *storage);
nd_status nd_track_make(nd_collector *collector, nd_storage *storage, nd_track **result);

/* Whether a mark overlaps the view, or with NULL is anywhere in the storage. */
bool nd_storage_is_marked(const nd_storage *storage, const nd_view *view);

/* Likewise, whether the collector follows it. */
bool nd_collector_follows(const nd_collector *collector, const nd_storage *storage,
                          const nd_view *view);

nd_status nd_fail_retyped(nd_dtype own, nd_dtype other);

/* The step that a storage is at, or NULL unless the collector follows it. `view` may be NULL. */
nd_status nd_collector_source(nd_collector *collector, nd_storage *storage, const nd_view *view,
                              nd_step **result);

/* A step with room for `dims` numbers and every other field zero, and its joining the record. */
nd_status nd_step_new(const nd_storage *target, nd_dtype dtype, int dims, nd_step **result);
void nd_step_join(nd_step *step, nd_collector *collector, nd_track *track);

nd_status nd_saved_take(nd_collector *collector, nd_storage *storage, nd_saved **result);
void nd_saved_release(nd_saved *saved);
void nd_step_free(nd_step *step);

/* Frees what no array can reach any more, or with `all` everything. */
void nd_collector_sweep(nd_collector *collector, bool all);

/* Hands the leaf's total to the marks of its storage. */
void nd_leaf_install(const nd_step *leaf);

void nd_link_remove(nd_link *link);

/* observe.c */

void nd_observer_install(void);
const char *nd_call_name(const nd_call *call);

/* mirrors.c: gradients, as storage laid out like a step's. */

/* Whether the view is every element of `nbytes` bytes, once. */
bool nd_view_covers(const nd_view *view, int64_t nbytes);

/* The whole of a storage as a vector. `dims` has room for two numbers. */
nd_view nd_storage_vector(nd_storage *storage, nd_dtype dtype, int64_t *dims);

/* New storage with one handle, as large as `like` and on its device. */
nd_status nd_mirror_zeros(const nd_storage *like, nd_dtype dtype, nd_storage **result);

/* Makes the step's gradient one that exists, and that nothing else holds. */
nd_status nd_mirror_own(nd_step *step);

/* Adds `value` at `place`, which has its shape. Along an axis on which the place is broadcast, the
 * value is the sum already. */
nd_status nd_mirror_add(nd_step *step, const nd_view *place, const nd_view *value);

/* rules.c and indexing.c */

/* The saved value of an operand, in its own shape. */
nd_term *nd_term_saved(nd_terms *terms, const nd_step_operand *operand);

/* Adds to an input's gradient a term that the input broadcasts to. */
void nd_rule_give(nd_terms *terms, const nd_step_operand *input, nd_term *gradient);

/* One bit for each input, and bit ND_MOST_INPUTS for the output, whose value the rule needs when
 * the inputs in `tracked` have gradients. */
unsigned nd_rule_needs(const nd_call *call, unsigned tracked);

/* Hands `gradient`, which is that of the step's output, on to its inputs. */
nd_status nd_rule_run(const nd_step *step, const nd_view *gradient);

void nd_rule_gather(nd_terms *terms, const nd_step *step, const nd_view *gradient);

/* A scatter has no view as its output, so this works on the step's whole gradient, and leaves there
 * that of the elements that were not stored to. */
nd_status nd_rule_scatter(nd_step *step);
