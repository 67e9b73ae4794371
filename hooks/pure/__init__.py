"""What stands in for the extension `_bus` in a build without C.

The marks check their arguments and return what the extension's do while no tool is on.
Only a pure build has the module `_bus.py` that imports them, which setup.py writes. So a build with
C never looks here, and an extension that fails to load stays an error.

`import pyroctx` loads these modules, so they import only what is built into Python.
"""
