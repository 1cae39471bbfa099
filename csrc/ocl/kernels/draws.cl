/* The sources of draws.def for any positions, after scalar_sources.inc. Each lane makes the whole
 * block that its position lies in, and keeps its own part. */

/* The bits of a position, and those at the same place in the other half of its block. */
typedef struct {
    UNSIGNED first, second;
    MASK is_second;
} F(share);

FUNCTION F(share) F(share_of)(WIDE position, WIDE key, WIDE stream) {
    WIDE half_block = position >> BY_WIDTH(1, 0);
    F(block) block = F(philox)(key, stream, half_block >> 1);
    WIDE shift = (position & BY_WIDTH(1, 0)) << 5;
    return (F(share)){CONVERT(UNSIGNED, block.first >> shift),
                      CONVERT(UNSIGNED, block.second >> shift),
                      CONVERT(MASK, half_block & 1) != NEVER};
}

FUNCTION UNSIGNED F(own_bits)(WIDE position, WIDE key, WIDE stream) {
    F(share) share = F(share_of)(position, key, stream);
    return share.is_second ? share.second : share.first;
}

/* Always 64, so that it needs no instance for doubles. */
FUNCTION WIDE F(source_bits)(WIDE position, WIDE key, WIDE stream) {
    F(block) block = F(philox)(key, stream, position >> 1);
    return (position & 1) != WIDE_K(0) ? block.second : block.first;
}

FUNCTION T F(source_uniform)(WIDE position, WIDE key, WIDE stream) {
    return F(uniform)(F(own_bits)(position, key, stream));
}

FUNCTION T F(source_exponential)(WIDE position, WIDE key, WIDE stream) {
    return F(exponential)(F(own_bits)(position, key, stream));
}

FUNCTION T F(source_normal)(WIDE position, WIDE key, WIDE stream) {
    F(share) share = F(share_of)(position, key, stream);
    F(pair) pair = F(normal_pair)(share.first, share.second);
    return share.is_second ? pair.second : pair.first;
}
