"""ndres declares the OpenCL and CLBlast entry points itself; they must match the real headers."""

import subprocess
from pathlib import Path

CHECK = """
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clblast_c.h>

/* C allows a typedef to be repeated only as the same type. */
#include "ocl/types.h"

#define SAME_LAYOUT(a, b) _Static_assert(sizeof(a) == sizeof(b) && _Alignof(a) == _Alignof(b), #a);
SAME_LAYOUT(nd_cl_float2, cl_float2)
SAME_LAYOUT(nd_cl_double2, cl_double2)
#define nd_cl_float2 cl_float2
#define nd_cl_double2 cl_double2

#define ND_CL_CONSTANT(name, value) _Static_assert(name == (value), #name);
#define ND_CL_FUNCTION(result, name, parameters) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(&name), result(*) parameters), #name);
#include "ocl/{table}"
"""


def test_declarations_match_the_real_headers():
    sources = Path(__file__).parents[1] / "csrc"
    for table in "api.def", "clblast.def":
        result = subprocess.run(
            ["cc", "-std=gnu11", "-fsyntax-only", f"-I{sources}", "-xc", "-"],
            input=CHECK.replace("{table}", table),
            text=True,
            capture_output=True,
        )
        assert result.returncode == 0, result.stderr
