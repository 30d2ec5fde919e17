"""A scenario's settings, the options of every entry point, and the names of the plug-ins."""
