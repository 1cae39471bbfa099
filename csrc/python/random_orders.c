/* Permutations and samples without replacement: Fisher and Yates's shuffle of range(length), cut
 * short for a sample.
 *
 * Each swap depends on those before it, so the host makes them for every device. Swap i takes the
 * bits of one position, so a sample is the start of the permutation that the same state gives. */
#include "python/random.h"

#include "base/host.h"
#include "engine/devices.h"
#include "memory/scratch.h"

/* Swaps whose partners are drawn, and fetched from memory, before the first of them is made. */
#define BATCH 128
/* Up to so many cards for each that is dealt, laying all out is quicker than a table of moves. */
#define MOST_LAID_OUT 8
#define LEAST_UNLOCKED 16384

typedef struct {
    const nd_backend *host;
    nd_input source[ND_MAX_ARITY]; /* of the bits of the next swap */
    int64_t length, count;
} deal;

/* The card that is now at a place beyond the dealt ones. Place 0 is never such a place. */
typedef struct {
    int64_t place, card;
} move;

/* For each of the swaps from `first` on, how far its partner lies ahead. Returns their number. */
static int64_t draw_distances(deal *self, int64_t first, int64_t *distances) {
    int64_t count = nd_min(BATCH, self->count - first), most[BATCH];
    int64_t ahead = self->length - first % self->length;
    for (int64_t i = 0; i < count; i++) {
        most[i] = --ahead;
        ahead = ahead ? ahead : self->length;
    }
    ndpy_random_bits(self->host, self->source, count, distances);
    self->source[0].scalar.u64 += count;
    self->host->draw(ND_DRAW_BOUNDED, ND_INT64, count, (const void *[]){distances, most}, 0,
                     distances);
    return count;
}

/* `cards` has room for whole decks. */
static void deal_laid_out(deal *self, int64_t *cards) {
    for (int64_t start = 0; start < self->count; start += self->length)
        for (int64_t i = 0; i < self->length; i++)
            cards[start + i] = i;
    int64_t distances[BATCH];
    for (int64_t first = 0; first < self->count; first += BATCH) {
        int64_t count = draw_distances(self, first, distances), *next = cards + first;
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(&next[i + distances[i]], 1);
        for (int64_t i = 0; i < count; i++) {
            int64_t card = next[i + distances[i]];
            next[i + distances[i]] = next[i];
            next[i] = card;
        }
    }
}

/* The places are random, so their low bits serve as a hash. */
static int64_t *card_at(move *moves, int64_t mask, int64_t place) {
    int64_t slot = place & mask;
    while (moves[slot].place && moves[slot].place != place)
        slot = (slot + 1) & mask;
    if (!moves[slot].place)
        moves[slot] = (move){place, place};
    return &moves[slot].card;
}

/* `slots` is a power of two, and more than the count. */
static void deal_by_moves(deal *self, move *moves, int64_t slots, int64_t *cards) {
    memset(moves, 0, slots * sizeof *moves);
    for (int64_t i = 0; i < self->count; i++)
        cards[i] = i;
    int64_t distances[BATCH];
    for (int64_t first = 0; first < self->count; first += BATCH) {
        int64_t count = draw_distances(self, first, distances);
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(&moves[(first + i + distances[i]) & (slots - 1)], 1);
        for (int64_t i = 0; i < count; i++) {
            int64_t place = first + i + distances[i];
            int64_t *partner =
                place < self->count ? &cards[place] : card_at(moves, slots - 1, place);
            int64_t card = *partner;
            *partner = cards[first + i];
            cards[first + i] = card;
        }
    }
}

/* `cards` has been allocated, so the count is far too small for the sizes below to overflow. */
static nd_status deal_into(ndpy_random *rng, int64_t length, int64_t count, int64_t *cards) {
    bool is_laid_out = length / MOST_LAID_OUT <= count;
    int64_t slots = 1;
    while (slots < 2 * count)
        slots *= 2;
    int64_t bytes = !is_laid_out     ? slots * (int64_t)sizeof(move)
                    : count < length ? length * (int64_t)sizeof *cards
                                     : 0;
    nd_scratch scratch;
    ND_TRY(nd_scratch_take(nd_device_cpu(), bytes, &scratch));
    deal self = {.host = nd_device_cpu()->backend, .length = length, .count = count};
    ndpy_random_claim(rng, ND_DRAW_BITS, sizeof *cards, count, self.source);

    void *token = count >= LEAST_UNLOCKED ? nd_host.unlock() : NULL;
    if (is_laid_out)
        deal_laid_out(&self, scratch.block ? scratch.block : cards);
    else
        deal_by_moves(&self, scratch.block, slots, cards);
    if (is_laid_out && scratch.block)
        memcpy(cards, scratch.block, count * sizeof *cards);
    if (count >= LEAST_UNLOCKED)
        nd_host.lock(token);
    nd_scratch_give(&scratch);
    return ND_OK;
}

static ndpy_array *deal_on_host(ndpy_random *rng, int64_t length, int64_t count, PyObject *owner) {
    ndpy_array *cards = ndpy_random_vector(count, owner);
    if (!cards || count == 0)
        return cards;
    nd_storage *storage = cards->view.storage;
    nd_handle_take(storage); /* another thread may close its manager */
    nd_status status = deal_into(rng, length, count, (int64_t *)storage->host);
    nd_handle_drop(storage);
    return ndpy_array_if_ok(cards, status);
}

PyObject *ndpy_random_deal(PyObject *object, NDPY_PARAMETERS) {
    static const ndpy_signature signature = {"_deal", 2, 3, {"length", "count", "like"}};
    ndpy_random *self = (ndpy_random *)object;
    PyObject *values[3], *owner;
    int64_t length, count;
    if (ndpy_parse(&signature, NDPY_ARGUMENTS, values) < 0 ||
        ndpy_parse_integer(values[0], &length) < 0 || ndpy_parse_integer(values[1], &count) < 0)
        return NULL;
    if (length < 0 || (count > length && (length == 0 || count % length != 0)))
        return PyErr_Format(PyExc_ValueError, "cannot deal more than a deck, but for whole ones");
    nd_device *device = ndpy_random_device(self, &values[2], 1, &owner);
    if (!device)
        return NULL;
    ndpy_array *cards = deal_on_host(self, length, count, device->is_host ? owner : Py_None);
    if (cards && !device->is_host)
        Py_SETREF(cards, ndpy_array_copy(cards, device, ND_INT64, 'C', owner));
    if (cards && cards->view.storage && count > 0)
        nd_view_note_range(&cards->view, 0, length - 1);
    return (PyObject *)cards;
}
