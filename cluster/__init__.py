"""Running stages: in this process, or on Ray through the dispatcher."""
