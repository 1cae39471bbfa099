#include "engine/devices.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "ocl/ocl.h"

static nd_device cpu;
static nd_device *devices[ND_MAX_DEVICES];
static int device_count;

nd_device *nd_device_cpu(void) {
    if (device_count == 0) {
        nd_cpu_describe(&cpu);
        devices[device_count++] = &cpu;
    }
    return &cpu;
}

int nd_device_list_known(nd_device *const **list) {
    nd_device_cpu();
    *list = devices;
    return device_count;
}

int nd_device_list(nd_device *const **list) {
    static bool discovered;
    if (!discovered) {
        discovered = true;
        nd_device_cpu();
        device_count += nd_ocl_discover(devices + 1, ND_MAX_DEVICES - 1);
        for (int i = 0; i < device_count; i++)
            devices[i]->number = i;
    }
    return nd_device_list_known(list);
}

/* Accelerators before CPU drivers; NULL if there is no OpenCL device. */
static nd_device *strongest(void) {
    nd_device *const *list;
    int count = nd_device_list(&list);
    nd_device *best = NULL;
    for (int i = 1; i < count; i++)
        if (!best || list[i]->is_accelerator > best->is_accelerator ||
            (list[i]->is_accelerator == best->is_accelerator && list[i]->strength > best->strength))
            best = list[i];
    return best;
}

static bool names_opencl(const char *name) {
    if (strncmp(name, "opencl:", 7) != 0)
        return strcmp(name, "opencl") == 0;
    return name[7] && strspn(name + 7, "0123456789") == strlen(name + 7);
}

nd_status nd_device_find(const char *name, nd_device **device) {
    if (strcmp(name, "cpu") == 0) {
        *device = nd_device_cpu();
        return ND_OK;
    }
    if (!names_opencl(name))
        return nd_fail(ND_ERR_VALUE, "unknown device '%.100s': use 'cpu', 'opencl' or 'opencl:N'",
                       name);
    *device = strongest();
    if (!*device)
        return nd_fail(ND_ERR_DEVICE, "there is no OpenCL device: %s", nd_ocl_problem());
    if (name[6] == '\0')
        return ND_OK;
    long number = strtol(name + 7, NULL, 10);
    if (number >= device_count - 1)
        return nd_fail(ND_ERR_DEVICE, "there is no device '%.100s': the last one is '%s'", name,
                       devices[device_count - 1]->name);
    *device = devices[number + 1];
    return ND_OK;
}

nd_status nd_device_default(nd_device **device) {
    static nd_device *chosen;
    if (!chosen) {
        const char *name = getenv("NDRES_DEVICE");
        nd_device *found;
        if (name && *name) {
            nd_status status = nd_device_find(name, &found);
            if (status != ND_OK)
                return nd_fail(status, "NDRES_DEVICE: %s", nd_message());
        } else {
            found = strongest();
            if (!found || !found->is_accelerator)
                found = nd_device_cpu();
        }
        chosen = found;
    }
    *device = chosen;
    return ND_OK;
}

const char *nd_device_opencl_problem(void) {
    return strongest() ? NULL : nd_ocl_problem();
}

const char *nd_device_clblast_problem(void) {
    return nd_ocl_clblast_problem();
}

void nd_device_shutdown(void) {
    nd_ocl_shutdown();
}
