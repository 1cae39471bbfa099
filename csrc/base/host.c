#include "base/host.h"

nd_host_hooks nd_host;
