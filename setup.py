"""Builds ndres._core from every C file under csrc."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("csrc")
GENERATED = Path("build/generated")
FLAGS = [
    "-std=gnu11",
    "-O3",
    "-g1",
    "-falign-loops=32",
    "-Wall",
    "-Wextra",
    "-Wno-unused-parameter",
    "-fno-plt",
    "-fvisibility=hidden",
    # Results depend on these two: integers wrap, and every operation rounds by itself.
    "-fwrapv",
    "-ffp-contract=off",
    # ndres reports no floating-point exceptions, so the vectoriser need not preserve them.
    "-fno-math-errno",
    "-fno-trapping-math",
]
# A call on a small array passes through a dozen files. The loops gain nothing from this.
ACROSS_FILES = "-flto=auto"


def embed_kernel_sources() -> None:
    """Turn OpenCL source text into C strings: `complex.cl` becomes `ND_SOURCE_COMPLEX`."""
    lines = ["#pragma once"]
    for path in sorted([*SOURCE.glob("ocl/kernels/*.cl"), *SOURCE.glob("model/scalar_*.inc")]):
        text = path.read_text().replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'#define ND_SOURCE_{path.stem.upper()} "{text}"')
    GENERATED.mkdir(parents=True, exist_ok=True)
    (GENERATED / "kernel_sources.h").write_text("\n".join(lines) + "\n")


class BuildInParallel(build_ext):
    """setuptools compiles the files of one extension one after another."""

    def build_extension(self, ext: Extension) -> None:
        embed_kernel_sources()
        compile_files = self.compiler.compile

        def compile_one(source: str, options: dict[str, Any]) -> str:
            flags = FLAGS if Path(source).is_relative_to(SOURCE / "cpu") else [*FLAGS, ACROSS_FILES]
            return str(compile_files([source], **options | {"extra_postargs": flags})[0])

        def compile_each(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_one(source, options), sources))

        self.compiler.compile = compile_each
        super().build_extension(ext)


setup(
    cmdclass={"build_ext": BuildInParallel},
    ext_modules=[
        Extension(
            "ndres._core",
            sources=sorted(map(str, SOURCE.rglob("*.c"))),
            depends=sorted(str(p) for p in SOURCE.rglob("*.*") if p.suffix != ".c"),
            include_dirs=[str(SOURCE), str(GENERATED), numpy.get_include()],
            define_macros=[("_GNU_SOURCE", "1")],
            extra_link_args=[ACROSS_FILES],
            libraries=["m", "dl", "pthread"],
        )
    ],
)
