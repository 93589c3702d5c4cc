"""Put notebooks/ inside the package. pyproject.toml can find packages or list them, not both."""

from setuptools import find_packages, setup

LESSONS = "numba_pool.learn.lessons"

setup(
    packages=[*find_packages(include=["numba_pool*"]), LESSONS, f"{LESSONS}.solutions"],
    package_dir={LESSONS: "notebooks"},
)
