"""Builds the search kernel if there is a C compiler. All other settings are in pyproject.toml."""

from setuptools import Extension, setup

kernel = Extension(
    "retrieval._kernel",
    ["retrieval/_kernel.c"],
    extra_compile_args=["-O3"],
    optional=True,
    py_limited_api=True,
)
setup(ext_modules=[kernel])
