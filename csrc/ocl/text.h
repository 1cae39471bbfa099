/* Growing text, for generated source. A failed allocation sticks, and is checked once at the end.
 */
#pragma once

#include "base/util.h"

#define ND_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Starts as all zeros. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
    struct nd_phrase *phrases;
} nd_text;

void nd_text_add(nd_text *text, const char *format, ...) ND_PRINTF(2);

/* A string that is no part of the text yet, and lasts as long as it does. */
const char *nd_text_phrase(nd_text *text, const char *format, ...) ND_PRINTF(2);

void nd_text_free(nd_text *text);
