"""From the text of PYROCTX_TOOLS_LIBS to tools that the bus calls."""
