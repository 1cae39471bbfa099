/* How fallible functions report: a status, and a message kept for the calling thread. */
#pragma once

typedef enum {
    ND_OK,
    ND_ERR_VALUE,
    ND_ERR_TYPE,
    ND_ERR_INDEX,
    ND_ERR_OVERFLOW,
    ND_ERR_MEMORY,
    ND_ERR_BUFFER,
    ND_ERR_CLOSED,
    ND_ERR_DEVICE,
    ND_ERR_GRADIENT,
    ND_ERR_HOST, /* the host language has raised already, as on Ctrl-C; there is no message */
} nd_status;

/* Long enough for a compiler's log. */
#define ND_MESSAGE_BYTES 4096

/* Sets the thread's message, which may itself be an argument. */
void nd_set_message(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
const char *nd_message(void);

/* `return nd_fail(ND_ERR_VALUE, "axis %d ...", axis);` */
#define nd_fail(status, ...) (nd_set_message(__VA_ARGS__), (status))
#define nd_fail_no_memory() nd_fail(ND_ERR_MEMORY, "out of host memory")

#define ND_TRY(call)                                                                               \
    do {                                                                                           \
        nd_status try_status = (call);                                                             \
        if (try_status != ND_OK)                                                                   \
            return try_status;                                                                     \
    } while (0)
