from Cython.Build import cythonize
from setuptools import Extension, setup

import pyroctx

include = [pyroctx.get_include()]
primes = Extension("primes", ["primes.pyx"], include_dirs=include)
setup(ext_modules=cythonize(primes, include_path=include))
