"""What plug-ins see: hooks, types and the registry."""
