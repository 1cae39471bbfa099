#include "ocl/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct nd_phrase {
    struct nd_phrase *next;
    char characters[];
} nd_phrase;

static size_t formatted_size(const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    return (size_t)length + 1;
}

static bool reserve(nd_text *text, size_t size) {
    if (text->length + size <= text->capacity)
        return true;
    size_t capacity = 2 * (text->length + size);
    char *data = realloc(text->data, capacity);
    if (!data)
        return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void nd_text_add(nd_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = formatted_size(format, arguments);
    if (reserve(text, size))
        text->length += vsnprintf(text->data + text->length, size, format, arguments);
    else
        text->failed = true;
    va_end(arguments);
}

const char *nd_text_phrase(nd_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = formatted_size(format, arguments);
    nd_phrase *phrase = malloc(sizeof *phrase + size);
    if (phrase) {
        vsnprintf(phrase->characters, size, format, arguments);
        phrase->next = text->phrases;
        text->phrases = phrase;
    } else {
        text->failed = true;
    }
    va_end(arguments);
    return phrase ? phrase->characters : "";
}

void nd_text_free(nd_text *text) {
    while (text->phrases) {
        nd_phrase *phrase = text->phrases;
        text->phrases = phrase->next;
        free(phrase);
    }
    free(text->data);
}
