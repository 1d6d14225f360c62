"""Sources of captures: logs, capture files and the proxy."""
