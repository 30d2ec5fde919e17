"""The seams: what users implement to bring their own parts, as the built-in parts do."""
