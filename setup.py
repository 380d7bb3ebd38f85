"""The two source folders install under `malmoi`, clear of a user's own pipeline.py and transforms.py."""

from setuptools import find_packages, setup

FOLDERS = ["pipeline", "transforms"]

setup(
    package_dir={f"malmoi.{folder}": folder for folder in FOLDERS},
    packages=[f"malmoi.{name}" for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])],
    package_data={"": ["py.typed", "*.txt", "*.jinja"]},
)
