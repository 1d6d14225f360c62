"""Round trips, tool calls and conversations as tables, files and traces."""
