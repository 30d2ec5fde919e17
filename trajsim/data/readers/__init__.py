"""One reader a format. Each gives a Recording in SI units, otherwise as the file has it."""
