/* The file in which a device's tuned choices are kept:
 *
 *   ndres tuning 1
 *   <device, driver, kernel shapes and CLBlast version>
 *   float32 clblast 32 2 16 ...      one line for each dtype that was tuned; or "tiled"
 *   end <the FNV-1a hash of those lines, as 16 hexadecimal digits>
 *
 * Its name has the hash of the first two lines. Wrong parameters can give wrong products, so a file
 * that is not right in every byte is ignored as a whole. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ocl/clblast.h"
#include "ocl/tuning.h"

#define VERSION 1
#define LARGEST_FILE 4096

static uint64_t hash_text(const char *text, size_t length) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3U;
    return hash;
}

static void add_heading(nd_device *base, nd_text *text) {
    const nd_ocl_device *device = nd_ocl_device_of(base);
    nd_text_add(text, "ndres tuning %d\n%s, %d compute units, shapes for %s, %s\n", VERSION,
                base->description, device->compute_units, device->cpu_shapes ? "CPUs" : "GPUs",
                nd_clblast_version());
}

void nd_tuning_file_path(nd_device *base, nd_text *path) {
    const char *folder = getenv("XDG_CACHE_HOME");
    const char *subfolder = "";
    if (!folder || folder[0] != '/') {
        folder = getenv("HOME");
        subfolder = "/.cache";
    }
    nd_text heading = {0};
    add_heading(base, &heading);
    path->failed |= heading.failed;
    if (folder && folder[0] && !heading.failed)
        nd_text_add(path, "%s%s/ndres/tuning-%016" PRIx64 ".txt", folder, subfolder,
                    hash_text(heading.data, heading.length));
    nd_text_free(&heading);
}

static void format_choices(nd_device *base, const nd_gemm_choice *choices, nd_text *text) {
    add_heading(base, text);
    size_t start = text->length;
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++) {
        if (!choices[dtype].tuned)
            continue;
        nd_text_add(text, "%s %s", nd_dtypes[dtype].name,
                    choices[dtype].by_clblast ? "clblast" : "tiled");
        for (int i = 0; i < ND_GEMM_PARAMETER_COUNT; i++)
            nd_text_add(text, " %d", choices[dtype].parameters[i]);
        nd_text_add(text, "\n");
    }
    if (!text->failed)
        nd_text_add(text, "end %016" PRIx64 "\n",
                    hash_text(text->data + start, text->length - start));
}

void nd_tuning_file_format(nd_device *base, nd_text *text) {
    nd_gemm_choice choices[ND_DTYPE_COUNT];
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
        choices[dtype] = nd_gemm_choice_of(base, dtype);
    format_choices(base, choices, text);
}

/* Takes what it can from a dtype's line. Whether that was all of it is checked afterwards. */
static void parse_choice(nd_device *base, char *contents, nd_dtype dtype, nd_gemm_choice *choice) {
    char opening[32];
    snprintf(opening, sizeof opening, "\n%s ", nd_dtypes[dtype].name);
    char *at = strstr(contents, opening);
    if (!at)
        return;
    at += strlen(opening);
    nd_gemm_choice found = {.by_clblast = *at == 'c', .tuned = true};
    at += strcspn(at, " ");
    for (int i = 0; i < ND_GEMM_PARAMETER_COUNT; i++)
        found.parameters[i] = (int)strtol(at, &at, 10);
    if (nd_gemm_parameters_fit(base, dtype, found.parameters))
        *choice = found;
}

static size_t read_contents(nd_device *base, char *contents) {
    nd_text path = {0};
    nd_tuning_file_path(base, &path);
    FILE *file = path.data && !path.failed ? fopen(path.data, "rbe") : NULL;
    nd_text_free(&path);
    if (!file)
        return 0;
    size_t length = fread(contents, 1, LARGEST_FILE, file);
    fclose(file);
    return length;
}

void nd_tuning_file_read(nd_device *base, nd_gemm_choice *choices) {
    char contents[LARGEST_FILE + 1] = "";
    size_t length = read_contents(base, contents);
    nd_gemm_choice found[ND_DTYPE_COUNT];
    memcpy(found, choices, sizeof found);
    for (int dtype = 0; dtype < ND_DTYPE_COUNT; dtype++)
        if (nd_gemm_has_dtype(dtype))
            parse_choice(base, contents, dtype, &found[dtype]);

    /* The file is whole if it is what would be written for these choices. */
    nd_text expected = {0};
    format_choices(base, found, &expected);
    if (!expected.failed && expected.length == length &&
        memcmp(expected.data, contents, length) == 0)
        memcpy(choices, found, sizeof found);
    nd_text_free(&expected);
}
